"""Keys on their way to another server, for MIGRATE. The sockets are the caller's.

Only keys that the target has acknowledged are deleted, so after IOERR a key may be on both.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from redquake_reference.address import Address
from redquake_reference.engine.client import Client
from redquake_reference.wire import OK, Error, Plain, Reply


@dataclass(frozen=True, slots=True)
class Transfer:
    """Send `commands` to `target` in one pipeline, and give `Engine.end_transfer` the replies."""

    client: Client
    target: Address
    timeout_ms: int  # for connecting, and for each reply
    commands: Sequence[Sequence[bytes]]  # a greeting, then one for each key
    keys: Sequence[bytes]
    keeps_keys: bool

    def keys_to_delete(self, replies: Sequence[Plain]) -> list[bytes]:
        """Only those that the target has surely stored."""
        greeting = len(self.commands) - len(self.keys)
        if self.keeps_keys or any(isinstance(reply, Error) for reply in replies[:greeting]):
            return []
        answered = zip(self.keys, replies[greeting:], strict=False)
        return [key for key, reply in answered if not isinstance(reply, Error)]

    def reply(self, replies: Sequence[Plain] | None) -> Reply:
        if replies is None:
            return Error("IOERR error or timeout writing to target instance")
        for reply in replies:
            if isinstance(reply, Error):
                return Error(f"ERR Target instance replied with error: {reply.message}")
        if len(replies) < len(self.commands):
            return Error("IOERR error or timeout reading to target instance")
        return OK
