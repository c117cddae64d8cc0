"""What a simulated process and its `kernel` say to each other."""

from typing import NamedTuple

FIRST_PID = 5_000_000  # past any real one, so that no real call can take it for one
DOMAIN = ".invalid."  # ends each host's name; it never resolves, so native code reaches nothing


class Start(NamedTuple):
    """What a client's first process begins with."""

    seed: str
    hostname: str
    pid: int
    now_ns: int
    epoch_ns: int  # the wall clock when `now_ns` is 0


class Turn(NamedTuple):
    """The process may run, until its next `Idle` or `Exit`."""

    now_ns: int
    signals: list[int]
    ended: list[tuple[int, int]]  # children, each with its wait status
    messages: list[object]


class Idle(NamedTuple):
    """Every thread waits."""

    now_ns: int
    until_ns: int | None
    has_run: bool  # so the client's other processes may have something new to read


class Exit(NamedTuple):
    status: int


class Die(NamedTuple):
    """It may come in place of any turn or reply."""


class Refusal(NamedTuple):
    what: str
    place: str


class Stalled(NamedTuple):
    """The answer to a real SIGURG."""

    place: str
    cpu_s: float
    is_in_debugger: bool


class Notice(NamedTuple):
    """For whoever hosts the client."""

    message: object


# Each of the rest gets a reply.


class Request(NamedTuple):
    """For whoever hosts the client."""

    message: object


class Post(NamedTuple):
    """A request whose answer comes in a later turn, as a `Posted` among its messages."""

    number: int
    message: object


class Posted(NamedTuple):
    number: int
    reply: object


class Connect(NamedTuple):
    """It comes with the far end of the socket, which holds `padding` bytes that mean nothing."""

    host: str
    port: int
    inode: int
    padding: int


class Sent(NamedTuple):
    """It has written to a connection, which may set off a fault. The reply is the time."""

    writer: str  # what wrote, in the terms of whoever hosts the client


class SocketState(NamedTuple):
    """The reply is its error number, and its own port."""

    inode: int


class Fork(NamedTuple):
    """It comes with the far end of the child's channel. The reply is the child's pid."""


class Forked(NamedTuple):
    """A child's first word, which needs no reply."""

    real_pid: int


class Kill(NamedTuple):
    """As kill(2). The reply is whether there was such a process."""

    pid: int
    signal: int


class Group(NamedTuple):
    """The reply is the process's group, after any change; or None if there is no such process."""

    pid: int
    new: int | None = None
