"""What the engine remembers of one connection."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING

from redquake_reference.engine.acl.user import DEFAULT, User
from redquake_reference.engine.table import Command
from redquake_reference.wire import NULL_ARRAY, Error, Reply

if TYPE_CHECKING:
    from redquake_reference.engine.database import Database
    from redquake_reference.engine.pubsub import Kind
    from redquake_reference.engine.tracking import Tracking


@dataclass(frozen=True, slots=True)
class Wait:
    """What a blocking command gives in place of a reply."""

    keys: Sequence[bytes]
    kind: type[object]
    timeout_ms: int  # 0 is for ever
    retry: Callable[[bytes], Sequence[bytes]]  # the command to run once this key holds a `kind`
    at_once: Reply = NULL_ARRAY  # the reply where waiting is not allowed: in MULTI or a script
    if_key_goes: Error | None = None
    on_timeout: Callable[[], Reply] = lambda: NULL_ARRAY

    @property
    def positions(self) -> tuple[object, ...]:
        """Where it waits in each key, if its command does not say."""
        return ()

    def copy(self) -> Wait:
        """For a copy of the engine. This kind never changes."""
        return self


class Silence(Enum):
    """Which replies CLIENT REPLY has turned off."""

    ALL = auto()
    THIS_AND_NEXT = auto()
    THIS = auto()


class Peer(Enum):
    """A client that is another server. The value is its type in CLIENT LIST and CLIENT KILL."""

    PRIMARY = b"master"
    REPLICA = b"replica"


@dataclass(slots=True)
class Transaction:
    queued: list[tuple[Command, Sequence[bytes]]] = field(default_factory=list)
    queued_bytes: int = 0
    refused: bool = False


@dataclass(eq=False, slots=True)
class Client:
    id: int
    database: Database
    deliver: Callable[[Reply], None]  # takes messages, and the reply that ends a wait
    hang_up: Callable[[], None] = lambda: None  # ends the connection at once
    caller: Client | None = None  # on the client of a script: the one that runs it
    address: str = ""
    local_address: str = ""
    connected_ms: int = 0
    last_command: Command | None = None
    last_command_ms: int = 0
    user: User | None = None  # the server's own clients have none, and may do anything
    authenticated: bool = True
    protocol: int = 2
    name: bytes = b""
    library: dict[bytes, bytes] = field(default_factory=dict)  # its LIB-NAME and LIB-VER
    capabilities: bytes = b""  # a letter for each
    no_evict: bool = False
    no_touch: bool = False
    silence: Silence | None = None
    closing: bool = False  # the connection ends once the last reply is sent
    wait: Wait | None = None
    waiting_command: Sequence[bytes] = ()
    transaction: Transaction | None = None
    watched: list[tuple[Database, bytes]] = field(default_factory=list)
    watch_broken: bool = False
    subscriptions: dict[Kind, dict[bytes, None]] = field(default_factory=dict)  # none is empty
    tracking: Tracking | None = None
    asking: bool = False
    accepts_replica: bool = False  # it has said READONLY
    first_key: bytes | None = None  # in a cluster: the key by which its command was routed
    written_offset: int = 0  # what WAIT waits for; as in Redis, a woken command does not move it
    peer: Peer | None = None
    replica_host: str = ""  # these three it says of itself with REPLCONF
    replica_port: int = 0
    reads_our_data: bool = False

    @property
    def touches_keys(self) -> bool:
        """Whether its reads count as uses of a key, for eviction and OBJECT IDLETIME."""
        command = self.last_command
        return not self.no_touch or (command is not None and command.name == "TOUCH")

    @property
    def user_name(self) -> bytes:
        return DEFAULT if self.user is None else self.user.name

    @property
    def is_limited(self) -> bool:
        """Whether it has logged in, as a user that may not do everything."""
        return self.user is not None and self.user.is_limited and self.authenticated

    def unwatch(self) -> None:
        for database, key in self.watched:
            database.watchers.remove(key, self)
        self.watched.clear()
        self.watch_broken = False

    def end_transaction(self) -> None:
        self.transaction = None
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
