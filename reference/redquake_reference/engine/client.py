"""What the engine remembers of one connection."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from redquake_reference.engine.table import Command
from redquake_reference.engine.values import Structure
from redquake_reference.wire import NULL_ARRAY, Error, Reply

if TYPE_CHECKING:
    from redquake_reference.engine.database import Database


@dataclass(frozen=True, slots=True)
class Wait:
    """What a blocking command gives in place of a reply."""

    keys: Sequence[bytes]
    kind: type[Structure]
    timeout_ms: int  # 0 is for ever
    retry: Callable[[bytes], Sequence[bytes]]  # the command to run once this key holds a `kind`
    at_once: Reply = NULL_ARRAY  # the reply where waiting is not allowed: in MULTI or a script
    if_key_goes: Error | None = None


@dataclass(eq=False, slots=True)
class Client:
    id: int
    database: Database
    deliver: Callable[[Reply], None]  # takes messages, and the reply that ends a wait
    caller: Client | None = None  # on the client of a script: the one that runs it
    protocol: int = 2
    name: bytes = b""
    closing: bool = False
    wait: Wait | None = None
    waiting_command: Sequence[bytes] = ()
    transaction: list[tuple[Command, Sequence[bytes]]] | None = None
    transaction_refused: bool = False
    watched: list[tuple[Database, bytes]] = field(default_factory=list)
    watch_broken: bool = False

    def unwatch(self) -> None:
        for database, key in self.watched:
            database.watchers.remove(key, self)
        self.watched.clear()
        self.watch_broken = False

    def end_transaction(self) -> None:
        self.transaction = None
        self.transaction_refused = False
        self.unwatch()


class Listeners(dict[bytes, dict[Client, None]]):
    """The clients that listen to each name, first come first."""

    def add(self, name: bytes, client: Client) -> None:
        self.setdefault(name, {})[client] = None

    def remove(self, name: bytes, client: Client) -> None:
        if clients := self.get(name):
            clients.pop(client, None)
            if not clients:
                del self[name]
