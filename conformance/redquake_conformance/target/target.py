"""The server under test, and all that we have learnt about it."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from redquake_conformance.target.address import Address
from redquake_conformance.target.clock import Clock
from redquake_conformance.target.connection import Breakage, Broken, Connection, Unreachable
from redquake_conformance.target.process import START_SECONDS, TargetProcess
from redquake_reference.engine.profiles import Quirk
from redquake_reference.wire import Error, Reply

PATIENT_SECONDS = 5.0


@dataclass
class Target:
    address: Address
    disposable: bool
    process: TargetProcess | None = None
    replica: Address | None = None  # only the bundled server has one
    clock: Clock = field(default_factory=Clock)

    server: str = ""
    profile: str | None = None  # None: any known profile's answer is right
    quirks: frozenset[Quirk] = frozenset()
    databases: list[int] = field(default_factory=list)  # those that we may use, the URL's first
    unsupported: set[str] = field(default_factory=set)
    unsupported_options: dict[str, set[str]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # commands, each with the reason

    runs_canary: bool = False

    # Learnt from findings, so that the search can go on past them.
    hangs_up_after_errors: bool = False
    unreadable_aspects: set[str] = field(default_factory=set)
    avoided_options: dict[str, set[str]] = field(default_factory=dict)

    _tidier: Connection | None = None

    @property
    def name(self) -> str:
        return self.address.shown if self.process is None else self.process.name

    def can_send(self, name: str) -> bool:
        return name not in self.unsupported and name not in self.left_out

    def connect(self, timeout_s: float = PATIENT_SECONDS) -> Connection:
        return Connection(self.address, timeout_s)

    def ask(self, *command: bytes, timeout_s: float = PATIENT_SECONDS) -> Reply | Breakage:
        """One command on a spare connection, since some targets hang up on what they lack."""
        with contextlib.closing(self.connect(timeout_s)) as connection:
            try:
                return connection.call(*command)
            except Broken as broken:
                return broken.how

    def delete(
        self, keys: list[bytes], databases: list[int], timeout_s: float = PATIENT_SECONDS
    ) -> None:
        home, deletes = self.address.database, [(b"DEL", key) for key in keys]
        for database in databases if keys else ():
            there, back = ((b"SELECT", b"%d" % number) for number in (database, home))
            self.tidy(deletes if database == home else [there, *deletes, back], timeout_s)

    def tidy(self, commands: Sequence[Sequence[bytes]], timeout_s: float = PATIENT_SECONDS) -> None:
        """Commands whose replies do not matter. If they cannot be sent, the target is down."""
        for _ in range(2):  # the connection that we keep for this may have been closed
            try:
                self._tidier = self._tidier or self.connect()
                self._tidier.timeout_s = timeout_s
                self._tidier.call_all(commands)
            except BaseException as error:
                self.close()
                if not isinstance(error, Broken | Unreachable):
                    raise
                if isinstance(error, Broken) and error.how is Breakage.SILENT:
                    return
            else:
                return

    def close(self) -> None:
        if self._tidier is not None:
            self._tidier.close()
            self._tidier = None

    def wait_until_ready(self) -> None:
        deadline_s = time.monotonic() + (START_SECONDS if self.process else 0)
        while _is_starting(answer := self.ask(b"PING")) and time.monotonic() < deadline_s:
            time.sleep(0.02)
        if isinstance(answer, Breakage):
            raise Unreachable(f"PING {answer}")

    def restart(self) -> None:
        assert self.process is not None
        self.close()
        self.address = self.process.start()
        self.wait_until_ready()
        self.attach_replica()

    def attach_replica(self) -> None:
        if self.replica is not None:
            primary = (str(part).encode() for part in self.address.endpoint)
            with contextlib.closing(Connection(self.replica, PATIENT_SECONDS)) as connection:
                connection.call(b"REPLICAOF", *primary)

    def wait_for_replica(self) -> None:
        """WAIT covers only what its own connection has written, so that writes something."""
        key = b"redquake:barrier"
        self.tidy([(b"SET", key, b""), (b"DEL", key), (b"WAIT", b"1", b"0")])

    def is_alive(self, timeout_s: float = PATIENT_SECONDS) -> bool:
        """Whether it answers a new connection. A dying process may accept one more."""
        for pause_s in (0, 0.05):
            time.sleep(pause_s)
            if self.process is not None and self.process.ending() is not None:
                return False
            with contextlib.suppress(Unreachable):
                answer = self.ask(b"PING", timeout_s=timeout_s)
                if answer is Breakage.SILENT:
                    return False
                if answer is not Breakage.CLOSED:
                    return True
        return False


def _is_starting(answer: Reply | Breakage) -> bool:
    return answer is Breakage.CLOSED or (isinstance(answer, Error) and answer.code == "LOADING")
