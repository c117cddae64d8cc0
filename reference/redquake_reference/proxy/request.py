"""A client's command, and what the command table says of it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from redquake_reference.engine import Command, Flag
from redquake_reference.engine.option_keys import option_values
from redquake_reference.proxy.caller import Caller
from redquake_reference.proxy.errors import unsupported
from redquake_reference.proxy.gate import Passage, Writes
from redquake_reference.proxy.shard import Words
from redquake_reference.slots import hashed_part
from redquake_reference.wire import Error, Reply


@dataclass(slots=True)
class Request:
    command: Command
    words: Words
    keys: list[bytes]

    @classmethod
    def of(cls, command: Command, words: Words) -> "Request":
        """Raises Error if the keys do not say where the command would reach."""
        if command.name in ("SORT", "SORT_RO"):
            _check_patterns(command, words)
        elif command.name == "COPY" and any(
            words[at] != b"0" for at in option_values(words, 3, (b"DB",))
        ):
            raise unsupported("databases other than 0")
        return cls(command, words, [] if command.group == "pubsub" else command.keys(words))

    @property
    def writes(self) -> Writes:
        if Flag.READ in self.command.flags:
            return Writes.NOTHING
        return Writes.SLOTS if self.command.group == "scripting" else Writes.KEYS


Handler = Callable[[Caller, Request], Awaitable[Reply]]


def passage_of(requests: Sequence[Request]) -> Passage:
    keys = [key for request in requests for key in request.keys]
    return Passage(keys, max((request.writes for request in requests), default=Writes.NOTHING))


def _check_patterns(command: Command, words: Words) -> None:
    """A pattern is routed as a key. That is right only if its hash tag comes before its `*`."""
    for at in command.key_positions(words)[1:]:
        fixed = words[at].partition(b"*")[0]
        if words[at - 1].upper() != b"STORE" and hashed_part(fixed) == fixed:
            raise Error(
                "CROSSSLOT a BY or GET pattern of SORT may lead to any shard, "
                "unless it has a hash tag before its *"
            )
