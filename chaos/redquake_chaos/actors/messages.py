"""What an actor and its client's processes say to each other."""

from typing import Any, Literal, NamedTuple

import msgspec

# To the client.


class Call(NamedTuple):
    number: int
    method: str
    args: tuple[object, ...]
    kwargs: dict[str, object]


class WhereIs(NamedTuple):
    """Answered at once, with the stack in which that call is waiting."""

    number: int
    call: int


class Reply(NamedTuple):
    """To a `Request`."""

    number: int
    value: object


# From the client.


class Failure(NamedTuple):
    """An exception, which itself may not survive a pickle."""

    kind: Literal["refused", "wrong-use", "explained", "unexplained"]
    summary: str
    traceback: str = ""


class Ready(NamedTuple):
    """It has loaded the user's code."""


class Answer(NamedTuple):
    number: int
    result: Any = None
    failure: Failure | None = None


class Unseen(NamedTuple):
    """The failures of tasks that nothing has awaited yet. They count if nothing ever does."""

    failures: list[Failure]


class Output(NamedTuple):
    line: str


class Reached(NamedTuple):
    """A step from one line of the user's own code to another, which it had not taken before."""

    file: str
    before: int
    line: int


class Imported(NamedTuple):
    """A library's module, which the template did not have."""

    module: str
    is_shareable: bool  # it drew nothing that should differ from one process to the next


class Request(NamedTuple):
    """In a real world, this wraps each message that needs a reply."""

    number: int
    message: object


class Effect(NamedTuple):
    """A request, so that whatever the code does next, the effect is in the history by then."""

    kind: str
    value: object


class Record(NamedTuple):
    """An effect, as an invariant sees it."""

    value: Any
    time_s: float  # since the story began
    client: int  # its `env.client`, or -1 for the shared object


class ReadRecords(NamedTuple):
    """A request. The reply is each `Record` of that kind so far."""

    kind: str


class RecordedKinds(NamedTuple):
    """A request."""


class SharedMember(NamedTuple):
    """A request: what does the shared object have by this name?"""

    name: str


class SharedCall(NamedTuple):
    """A request. Only the two processes at its ends unpickle what it takes and gives."""

    method: str
    arguments: bytes
    text: str  # the arguments, for the story


def plain(value: object) -> Any:
    """A copy made of JSON's types. Bytes become Latin-1 text, and a set a sorted list."""
    match value:
        case None | bool() | int() | float() | str():
            return msgspec.to_builtins(value)
        case bytes() | bytearray():
            return value.decode("latin-1")
        case dict():
            return {str(plain(key)): plain(each) for key, each in value.items()}
        case list() | tuple():
            return [plain(each) for each in value]
        case set() | frozenset():
            return sorted(map(plain, value), key=repr)
    return plain(msgspec.to_builtins(value, builtin_types=(bytes,), enc_hook=_refuse))


def _refuse(value: object) -> None:
    raise TypeError(f"a history holds only plain data, and not a {type(value).__name__}")
