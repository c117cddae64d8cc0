"""The server under test, and all that we have learnt about it."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

from redquake_conformance.story.steps import keys_of
from redquake_conformance.target.clock import Clock
from redquake_conformance.target.cluster import Cluster
from redquake_conformance.target.identity import Identity
from redquake_conformance.target.listing import Listed
from redquake_conformance.target.notifications import Notifications
from redquake_conformance.target.process import START_SECONDS, TargetProcess
from redquake_conformance.target.sharding import Sharding
from redquake_reference.engine import find_command
from redquake_reference.engine.engine import DATABASES
from redquake_reference.engine.profiles import NEWEST, Profile
from redquake_reference.engine.versions import Release, is_among
from redquake_reference.wire import Error, Reply
from redquake_worlds.external.address import Address
from redquake_worlds.external.connection import (
    PATIENT_SECONDS,
    Breakage,
    Broken,
    Spare,
    TargetConnection,
    Unreachable,
)
from redquake_worlds.external.footprint import Footprint
from redquake_worlds.external.ledger import Ledger, clear_leftovers
from redquake_worlds.external.memory import MemoryGuard


@dataclass
class Target:
    address: Address
    disposable: bool
    process: TargetProcess | None = None
    replica: Address | None = None  # only the bundled server has one
    given_replica: Address | None = None  # the user's, which is only read
    keeps_data: bool = False  # the user says so of a stop and a start
    clock: Clock = field(default_factory=Clock)
    footprint: Footprint = field(default_factory=lambda: Footprint(frozenset(), 0))

    cluster: Cluster | None = None
    sharding: Sharding = field(default_factory=Sharding)
    identity: Identity = field(default_factory=Identity)
    profile: Profile = NEWEST  # its identity's, with the quirks that it has since shown
    databases: list[int] = field(default_factory=list)  # those that we may use, the URL's first
    unsupported: set[str] = field(default_factory=set)
    unsupported_options: dict[str, set[str]] = field(default_factory=dict)
    denied: set[str] = field(default_factory=set)  # of both kinds, those that an ACL forbids
    proven_options: dict[str, set[str]] = field(default_factory=dict)  # of each command it has
    listed: dict[str, Listed] = field(default_factory=dict)  # what it says it has
    left_out: dict[str, str] = field(default_factory=dict)  # commands, each with the reason

    notifications: Notifications = field(default_factory=Notifications)
    runs_canary: bool = False

    oracle: "Target | None" = None  # the real server of --against
    oracle_name: str = ""  # for findings; a replay may have it from its story alone
    shares_data_with_oracle: bool = False

    # Learnt from findings, so that the search can go on past them.
    hangs_up_after_errors: bool = False
    unreadable_aspects: set[str] = field(default_factory=set)
    avoided_options: dict[str, set[str]] = field(default_factory=dict)
    avoided_requests: set[str] = field(default_factory=set)  # by their names in REQUESTS

    _tidier: Spare = field(default_factory=Spare)
    _last_deletion: tuple[list[bytes], list[int], float] = ([], [], PATIENT_SECONDS)
    _ledgers: dict[int, Ledger] = field(default_factory=dict)  # by database

    def __post_init__(self) -> None:
        self.memory = MemoryGuard(protects=not self.disposable)

    @property
    def name(self) -> str:
        return self.address.shown if self.process is None else self.process.name

    @property
    def primaries(self) -> list[Address]:
        if self.cluster is None:
            return [self.address]
        return [self.cluster.address_of(each.endpoint) for each in self.cluster.layout.primaries]

    @property
    def is_sharded(self) -> bool:
        """As far as it shows."""
        return self.cluster is not None or self.sharding.refusal is not None

    @property
    def moves_slots(self) -> bool:
        return self.cluster is not None and self.can_send("CLUSTER")

    def is_in_profile(self, name: str) -> bool:
        return _is_in_release(name, self.profile.release)

    def can_send(self, name: str) -> bool:
        is_wanted = name not in self.unsupported and name not in self.left_out
        return is_wanted and _is_in_release(name, self.profile.release)

    def address_for(self, key: bytes) -> Address:
        """Of the node that has `key`."""
        cluster = self.cluster
        return cluster.address_of(cluster.endpoint_for(key)) if cluster else self.address

    def connect(self, key: bytes, timeout_s: float = PATIENT_SECONDS) -> TargetConnection:
        return TargetConnection(self.address_for(key), timeout_s)

    def ask(self, *command: bytes) -> Reply | Breakage:
        """One command on a spare connection, since some targets hang up on what they lack."""
        if self.cluster is not None and keys_of(command):
            return self.cluster.serve(command)
        return ask_at(self.address, *command)

    def ask_all(self, *command: bytes) -> list[Reply | Breakage]:
        return [ask_at(address, *command) for address in self.primaries]

    def watch_memory(self) -> None:
        """Raises OutOfMemory if our footprint does not fit on a primary."""
        for address in self.primaries:
            self.memory.admit(address, self.footprint)

    def note(self, keys: list[bytes], databases: list[int]) -> None:
        """Call this before they are made, so that the next run deletes them if we are killed."""
        for database in databases if self.process is None else ():
            if database not in self._ledgers:
                self._ledgers[database] = Ledger(replace(self.address, database=database))
            self._ledgers[database].note(keys)

    def delete(
        self, keys: list[bytes], databases: list[int], timeout_s: float = PATIENT_SECONDS
    ) -> None:
        self._last_deletion = keys, databases, timeout_s
        for database in databases if keys else ():
            if self._delete_in(database, keys, timeout_s) and database in self._ledgers:
                self._ledgers[database].forget(keys)

    def _delete_in(
        self, database: int, keys: list[bytes], timeout_s: float = PATIENT_SECONDS
    ) -> bool:
        home = self.address.database
        deletes: list[tuple[bytes, ...]] = [(b"DEL", key) for key in keys]
        # In some fakes DEL misses a list that was emptied, and with no INFO one key stops a replay.
        if self.memory.is_unknown and not (self.disposable or self.cluster):
            deletes += [each for key in keys for each in ((b"SET", key, b""), (b"DEL", key))]
        there, back = ((b"SELECT", b"%d" % number) for number in (database, home))
        return self.tidy(deletes if database == home else [there, *deletes, back], timeout_s)

    def clear_leftovers(self) -> None:
        for database in range(DATABASES) if self.process is None else ():
            place = replace(self.address, database=database)
            clear_leftovers(place, partial(self._delete_in, database))

    def delete_again(self) -> None:
        """Ctrl-C may skip a deletion, cut it short, or leave a write that lands after it."""
        *_, timeout_s = self._last_deletion
        self.delete(*self._last_deletion)
        for database, ledger in self._ledgers.items():
            self.delete(list(ledger.keys), [database], timeout_s)

    def tidy(self, commands: Sequence[Sequence[bytes]], timeout_s: float = PATIENT_SECONDS) -> bool:
        """Whether they all succeeded. If they cannot be sent, the target is down."""
        replies: list[Reply | Breakage] = []
        if self.cluster is None:
            try:
                replies += self._tidier.call_all(self.address, commands, timeout_s)
            except (Broken, Unreachable):
                return False
        else:
            for command in commands:
                if not keys_of(command):
                    self.cluster.tell_all(*command)
                    continue
                replies.append(self.cluster.serve(command))
                if replies[-1] is Breakage.SILENT:
                    break
        return not any(isinstance(reply, Error | Breakage) for reply in replies)

    def close(self) -> None:
        self._tidier.close()
        self.memory.close()
        for ledger in self._ledgers.values():
            ledger.close()
        if self.cluster is not None:
            with contextlib.closing(self.cluster):
                self.cluster.give_back()  # if Ctrl-C came while a run was doing so

    def wait_until_ready(self) -> None:
        def ping() -> None:
            answer = self.ask(b"PING")
            if isinstance(answer, Breakage):
                raise Unreachable(f"PING {answer}")
            if self.process and isinstance(answer, Error) and answer.code == "LOADING":
                raise Unreachable("it is still loading its data")

        self._insist(ping)

    def join_cluster(self) -> None:
        def join() -> None:
            self.close()
            self.cluster = Cluster(self.address)
            if not self.disposable:
                with contextlib.suppress(Unreachable):  # the next line names the node
                    self.watch_memory()
            self.cluster.check_is_up()

        self._insist(join)

    def _insist(self, attempt: Callable[[], None]) -> None:
        """A target that we have just started gets time to come up."""
        deadline_s = time.monotonic() + START_SECONDS
        while self.process and not self.process.ending() and time.monotonic() < deadline_s:
            with contextlib.suppress(Unreachable):
                return attempt()
            time.sleep(0.02)
        return attempt()

    def restart(self) -> None:
        assert self.process is not None
        self.process.stop()
        self.close()
        self.address = self.process.start()
        self.wait_until_ready()
        if self.cluster is not None:
            self.join_cluster()
        self.memory.forget_nodes()
        self.watch_memory()
        self.attach_replica()

    def attach_replica(self) -> None:
        if self.replica is not None:
            primary = (str(part).encode() for part in self.address.endpoint)
            with contextlib.closing(TargetConnection(self.replica, PATIENT_SECONDS)) as connection:
                connection.call(b"REPLICAOF", *primary)

    def wait_for_replica(self) -> None:
        """WAIT covers only what its own connection has written, so that writes something."""
        key = b"redquake:barrier"
        self.tidy([(b"SET", key, b""), (b"DEL", key), (b"WAIT", b"1", b"0")])

    def is_alive(self, timeout_s: float = PATIENT_SECONDS) -> bool:
        """Whether each node answers a new connection."""
        return all(self._answers(address, timeout_s) for address in self.primaries)

    def _answers(self, address: Address, timeout_s: float) -> bool:
        """A dying process may accept one more connection."""
        for pause_s in (0, 0.05):
            time.sleep(pause_s)
            if self.process is not None and self.process.ending() is not None:
                return False
            with contextlib.suppress(Unreachable):
                answer = ask_at(address, b"PING", timeout_s=timeout_s)
                if answer is Breakage.SILENT:
                    return False
                if answer is not Breakage.CLOSED:
                    return True
        return False


@lru_cache(maxsize=4096)
def _is_in_release(name: str, release: Release) -> bool:
    entry = find_command(name.encode().split() or [b""])
    return entry is None or is_among(release, entry.since)


def ask_at(
    address: Address, *command: bytes, timeout_s: float = PATIENT_SECONDS
) -> Reply | Breakage:
    with contextlib.closing(TargetConnection(address, timeout_s)) as connection:
        try:
            return connection.call(*command)
        except Broken as broken:
            return broken.how
