"""What a command's function sees: its client, its keyspace, the time, a chooser and a profile."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

from redquake_reference.engine import errors
from redquake_reference.engine.client import Client
from redquake_reference.engine.database import Database
from redquake_reference.engine.quirks import Quirk
from redquake_reference.engine.table import Command, Flag
from redquake_reference.engine.values import Sketch, Structure, Value
from redquake_reference.wire import Error, Loose

if TYPE_CHECKING:
    from redquake_reference.engine.engine import Engine

S = TypeVar("S", bound=Structure)


class Context:
    __slots__ = ("arguments", "chooser", "client", "command", "db", "effect", "engine", "now_ms")

    def __init__(
        self, engine: Engine, client: Client, command: Command, arguments: Sequence[bytes]
    ) -> None:
        self.engine = engine
        self.client = client
        self.command = command
        self.arguments = arguments  # as the client typed them
        self.db: Database = client.database
        self.now_ms = engine.now_ms
        self.chooser = engine.chooser
        # Set by a command whose effect its arguments and the time do not decide, such as SPOP.
        self.effect: Sequence[bytes] | None = None

    def has(self, quirk: Quirk) -> bool:
        return quirk in self.engine.quirks

    @property
    def is_nested(self) -> bool:
        """Whether a transaction or a script runs this command."""
        return self.client.last_command is not self.command

    def read(self, key: bytes, kind: type[S]) -> S | None:
        value = self.db.get(key)
        if value is None or isinstance(value, kind):
            return value
        raise Error(errors.WRONG_TYPE)

    def open(self, key: bytes, kind: type[S]) -> S:
        """The value, made empty if it is missing. Nothing may fail before `changed` is called."""
        value = self.read(key, kind)
        if value is None:
            value = self.db.values[key] = kind()
            self.db.notify(key, b"new")
        return value

    def changed(self, key: bytes, event: bytes | None) -> None:
        """Say that the value was changed in place. An emptied collection goes."""
        if _is_void(self.db.values[key]):
            if event:
                self.db.notify(key, event)
            self.db.delete(key)
        else:
            self.db.changed(key, event)

    def store(self, key: bytes, value: Value, event: bytes | None = None) -> None:
        """Replace whatever the key held, and its deadline. An empty collection deletes it.

        The event is by default the command's name.
        """
        if key in self.db.waiters and key in self.db.values:
            self.unspecified()  # Redis forgets to wake those who wait for the new type
        if _is_void(value):
            self.db.delete(key)
        else:
            self.db.put(key, value, None, event or self.command.name.lower().encode())

    def string(self, key: bytes) -> bytes | bytearray | None:
        value = self.db.get(key)
        if isinstance(value, Structure):
            raise Error(errors.WRONG_TYPE)
        if type(value) is Sketch:
            self.unspecified()
        return value

    def buffer(self, key: bytes) -> bytearray:
        """The string, to change in place; made empty if it is missing. `changed` must follow."""
        value = self.string(key)
        if value is None:
            self.db.notify(key, b"new")
        if type(value) is not bytearray:
            value = self.db.values[key] = bytearray(value or b"")
        return value

    def unspecified(self) -> None:
        """Redis promises nothing about what this command does here."""
        self.chooser.unspecified(effect=Flag.WRITE in self.command.flags)

    def refuse_in_cluster(self, what: str) -> None:
        if self.engine.config.cluster_enabled:
            raise Error(f"ERR {what} is not allowed in cluster mode")

    def roughly(self, milliseconds: int) -> Loose:
        """A number that was worked out from the clock."""
        slack_ms = self.chooser.slack_ms
        return Loose(milliseconds, lambda seen: seen >= 0 and abs(seen - milliseconds) <= slack_ms)


def _is_void(value: Value) -> bool:
    return isinstance(value, Structure) and value.vanishes_when_empty and not value
