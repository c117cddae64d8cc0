"""Takes clients' commands one at a time: refuses, queues, runs, blocks and wakes."""

from collections.abc import Callable, Container, Sequence
from itertools import count
from typing import NamedTuple

from redquake_reference.engine.chooser import Chooser
from redquake_reference.engine.client import Client, Wait
from redquake_reference.engine.context import Context
from redquake_reference.engine.database import Database
from redquake_reference.engine.profiles import Quirk
from redquake_reference.engine.scanning import Scanner
from redquake_reference.engine.scripts import Script
from redquake_reference.engine.table import Command, Flag, find_command, resolve
from redquake_reference.wire import NULL_ARRAY, Error, Reply, Status

DATABASES = 16
QUEUED = Status(b"QUEUED")


class Effect(NamedTuple):
    """A change to the data. Run at `now_ms` on an equal engine, `command` makes the same one."""

    now_ms: int
    database: int
    command: Sequence[bytes]


class Engine:
    def __init__(self, chooser: Chooser, quirks: Container[Quirk] = frozenset()) -> None:
        self.chooser = chooser
        self.quirks = quirks
        self.now_ms = 0
        self.databases = [Database(self, number) for number in range(DATABASES)]
        self.clients: dict[int, Client] = {}
        self.scanner = Scanner()
        self.scripts: dict[bytes, Script] = {}
        self.out_of_memory = False
        self.changes = 0
        self.effects: list[Effect] | None = None  # whoever wants them sets a list, and drains it
        self.ready_keys: dict[tuple[Database, bytes], None] = {}
        self._client_ids = count(1)

    def connect(self, deliver: Callable[[Reply], None]) -> Client:
        client = Client(next(self._client_ids), self.databases[0], deliver)
        self.clients[client.id] = client
        return client

    def disconnect(self, client: Client) -> None:
        self._stop_waiting(client)
        client.end_transaction()
        self.clients.pop(client.id, None)

    def execute(self, client: Client, arguments: Sequence[bytes], now_ms: int) -> Reply | Wait:
        """After a Wait, send this client's next command only once its reply is delivered."""
        self.now_ms = now_ms
        try:
            command = resolve(arguments)
        except Error as error:
            return self._refuse(client, arguments, error)
        if client.transaction is not None and Flag.NOT_QUEUED not in command.flags:
            client.transaction.append((command, arguments))
            return QUEUED
        reply = self._run(client, command, arguments)
        if isinstance(reply, Wait):
            client.wait, client.waiting_command = reply, arguments
            for key in reply.keys:
                client.database.waiters.add(key, client)
        if self.ready_keys:
            self._wake_waiters()
        return reply

    def run_nested(self, client: Client, command: Command, arguments: Sequence[bytes]) -> Reply:
        """Run a command of a transaction or a script, where nothing waits."""
        reply = self._run(client, command, arguments)
        return reply.at_once if isinstance(reply, Wait) else reply

    def end_wait(self, client: Client, reply: Reply = NULL_ARRAY) -> None:
        """By default, as a timeout does. The caller keeps the timers."""
        self._stop_waiting(client)
        client.deliver(reply)

    def record(self, database: Database, command: Sequence[bytes]) -> None:
        if self.effects is not None:
            self.effects.append(Effect(self.now_ms, database.number, command))

    def _run(self, client: Client, command: Command, arguments: Sequence[bytes]) -> Reply | Wait:
        assert command.run is not None
        context = Context(self, client, command)
        changes_before = self.changes
        try:
            reply: Reply | Wait = command.run(context, *arguments[command.name_words :])
        except Error as error:
            reply = error.with_traceback(None)
        if self.changes != changes_before and Flag.WRITE in command.flags:
            self.record(context.db, context.effect or arguments)
        return reply

    def _refuse(self, client: Client, arguments: Sequence[bytes], error: Error) -> Error:
        command = find_command(arguments)
        if command is not None and command.name == "EXEC":
            client.end_transaction()
            reason = error.message.removeprefix("ERR ")
            return Error(f"EXECABORT Transaction discarded because of: {reason}")
        client.transaction_refused = client.transaction is not None
        return error

    def _wake_waiters(self) -> None:
        while self.ready_keys:
            database, key = next(iter(self.ready_keys))
            del self.ready_keys[database, key]
            for client in list(database.waiters.get(key, ())):
                self._try_waking(client, key)

    def _try_waking(self, client: Client, key: bytes) -> None:
        wait = client.wait
        assert wait is not None
        if isinstance(client.database.get(key), wait.kind):
            arguments = wait.retry(key)
            reply = self._run(client, resolve(arguments), arguments)
            if not isinstance(reply, Wait):
                self.end_wait(client, reply)
        elif wait.if_key_goes is not None:
            self.end_wait(client, wait.if_key_goes)

    def _stop_waiting(self, client: Client) -> None:
        if client.wait is not None:
            for key in client.wait.keys:
                client.database.waiters.remove(key, client)
            client.wait = None
