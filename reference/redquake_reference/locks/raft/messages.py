"""What nodes tell each other. Any message may be lost or late; only `Propose` must not double."""

import msgspec

from redquake_reference.locks.raft.records import Entry


class _Message(msgspec.Struct, array_like=True, gc=False, tag=str.upper):
    term: int


class Canvass(_Message):
    """Pre-vote: would you vote for me in the term after this one?"""

    last_index: int
    last_term: int


class Pledge(_Message):
    granted: bool


class Elect(_Message):
    last_index: int
    last_term: int


class Vote(_Message):
    granted: bool


class Append(_Message):
    previous_index: int
    previous_term: int
    entries: list[Entry]
    commit_index: int
    round: int


class Heartbeat(Append):
    """An append with no entries, named apart so that a fault can aim at either."""


class Accept(_Message):
    match_index: int
    round: int


class Reject(_Message):
    previous_index: int  # of the append that did not fit
    try_index: int  # the logs may agree up to here
    round: int


class Commit(_Message):
    """Sent at once, as followers answer their own clients. It gets no reply."""

    index: int
    index_term: int


class Install(_Message):
    """A piece of the leader's snapshot."""

    index: int
    index_term: int
    offset: int
    chunk: bytes
    is_last: bool


class Received(_Message):
    index: int
    size_bytes: int


class Propose(_Message):
    """A follower's entry. It enters the log in this term or never."""

    data: bytes


class Read(_Message):
    ticket: bytes


class Readable(_Message):
    """A read may be served once `index` is applied."""

    ticket: bytes
    index: int


Message = (
    Canvass
    | Pledge
    | Elect
    | Vote
    | Append
    | Heartbeat
    | Accept
    | Reject
    | Commit
    | Install
    | Received
    | Propose
    | Read
    | Readable
)
