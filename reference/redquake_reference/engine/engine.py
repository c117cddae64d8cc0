"""Takes clients' commands one at a time: refuses, queues, runs, blocks and wakes.

It has no socket, clock or randomness. Its caller passes the time to `execute`, keeps the timers of
blocked clients and of `next_deadline_ms`, and holds back the commands that `pause` names. If
`effects` is a list, it receives each change as a command that replays exactly; those with one
`batch` come from one command, transaction or script. Apply them with `replay`, inside `replaying`.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from redquake_reference.address import Address
from redquake_reference.engine import admission, errors, eviction
from redquake_reference.engine.acl.control import AccessControl
from redquake_reference.engine.admission import Pause
from redquake_reference.engine.chooser import Chooser
from redquake_reference.engine.client import Client, Silence, Wait
from redquake_reference.engine.config import Config
from redquake_reference.engine.context import Context
from redquake_reference.engine.database import Database
from redquake_reference.engine.libraries import Libraries
from redquake_reference.engine.notifications import Notifier
from redquake_reference.engine.profiles import Profile
from redquake_reference.engine.pubsub import Kind, Subscribers
from redquake_reference.engine.quirks import Quirk
from redquake_reference.engine.quirks.connections import ConnectionQuirk
from redquake_reference.engine.scanning import Scanner
from redquake_reference.engine.scripts import Script
from redquake_reference.engine.surroundings import Replication, Storage
from redquake_reference.engine.table import Command, Flag, resolve
from redquake_reference.engine.tracking import Tracker
from redquake_reference.engine.transfer import Transfer
from redquake_reference.engine.versions import Release
from redquake_reference.wire import Error, Plain, Push, Reply, Several

DATABASES = 16
NEVER_MS = 2**63
NO_HISTORY = b"0" * 40
DEFAULTS = Config(appendonly=False)


class Effect(NamedTuple):
    """A change to the data. Run at `now_ms` on an equal engine, `command` makes the same one."""

    now_ms: int
    database: int
    command: Sequence[bytes]
    batch: int  # the same for the effects of one command, transaction or script: apply all or none


class Engine:
    mode = "standalone"

    def __init__(self, chooser: Chooser, config: Config = DEFAULTS) -> None:
        self.chooser = chooser
        self.profile = config.profile
        self.commands = self.profile.commands
        self.quirks: Container[Quirk] = self.profile
        self.config = config
        self.now_ms = 0
        self.databases = [Database(self, number) for number in range(DATABASES)]
        self.scripts: dict[bytes, Script] = {}
        self.libraries = Libraries()
        self.scanner = Scanner()
        self.next_deadline_ms = NEVER_MS  # no key expires, and no retry is due, before this
        self._retries_ms: dict[Client, int] = {}
        self.expires_actively = True  # or else a key stays until a command meets it
        self.out_of_memory = False

        self.clients: dict[int, Client] = {}
        self.acl = AccessControl(self)
        self.current_client: Client | None = None
        self.subscribers = Subscribers()
        self.notifier = Notifier(self)
        self.tracker: Tracker | None = None  # made for the first client that asks
        self.pause: Pause | None = None
        self.transfer: Transfer | None = None
        self.ready_keys: dict[tuple[Database, bytes], None] = {}

        self.changes = 0
        self.effects: list[Effect] | None = None  # whoever wants them sets a list, and drains it
        self._batch = 0
        self.history_id = NO_HISTORY
        self.offset = 0  # how many effects the history has
        self.is_replica = config.replica_of is not None
        self.is_replaying = False

        # What a server puts around it.
        self.storage: Storage | None = None
        self.replication: Replication | None = None
        self.flush_effects: Callable[[], None] = lambda: None  # never from inside a batch
        self.shut_down: Callable[[bool], object] = lambda saves: None
        self.run_id = NO_HISTORY

        self.started_ms = 0
        self.connections_made = self.commands_taken = self.expired_keys = self.evicted_keys = 0
        self.expired_fields = 0

    def connect(self, deliver: Callable[[Reply], None]) -> Client:
        self.connections_made += 1
        client = Client(self.connections_made, self.databases[0], deliver)
        self.acl.log_out(client)
        self.clients[client.id] = client
        return client

    def disconnect(self, client: Client) -> None:
        self._stop_waiting(client)
        self.release(client)
        self.clients.pop(client.id, None)

    def kill(self, client: Client) -> None:
        """The client whose command is running still gets its reply."""
        client.closing = True
        if client is not self.current_client:
            self.disconnect(client)
            client.hang_up()

    def release(self, client: Client) -> None:
        """End the client's transaction, subscriptions and tracking."""
        client.end_transaction()
        self.subscribers.remove_client(client)
        self.stop_tracking(client)

    def stop_tracking(self, client: Client) -> None:
        client.tracking = None
        if self.tracker is not None:
            self.tracker.broadcast_to.pop(client, None)

    def is_paused(self, now_ms: int) -> bool:
        if self.pause is not None and self.pause.until_ms <= now_ms:
            self.pause = None
        return self.pause is not None

    def execute(self, client: Client, arguments: Sequence[bytes], now_ms: int) -> Reply | Wait:
        """After a Wait, send this client's next command only once its reply is delivered.

        The caller keeps back the commands that `pause` holds, and all during a `transfer`.
        """
        self.now_ms = client.last_command_ms = now_ms
        self.commands_taken += 1
        self._batch += 1
        self.current_client = client
        try:
            command = client.last_command = resolve(arguments, self.commands)
            is_checked = client.is_limited and not admission.is_misplaced(
                client, command, self.quirks
            )
            if is_checked and (refusal := self.acl.refusal(client, command, arguments)):
                raise refusal
            reply = self._take(client, command, arguments)
        except Error as error:
            reply = admission.refuse(client, arguments, error)
        if client.tracking and client.transaction is None and arguments[0].upper() != b"CLIENT":
            client.tracking.excepts_next = False
        if self.ready_keys or self.tracker is not None:
            self._settle()
        self.current_client = None
        if client.silence is not None and not isinstance(reply, Wait):
            reply = _silenced(client, reply)
        return reply

    def run_nested(self, client: Client, command: Command, arguments: Sequence[bytes]) -> Reply:
        """Run a command of a transaction or a script, where nothing waits."""
        if Flag.WRITE in command.flags and (refusal := self.write_refusal()):
            return refusal
        reply = self._run(client, command, arguments)
        return reply.at_once if isinstance(reply, Wait) else reply

    def admit_from_script(
        self, caller: Client, command: Command, arguments: Sequence[bytes], *, one_slot: bool
    ) -> None:
        """Raises if the command's keys are not this server's to serve. Here they all are."""

    def end_transfer(self, replies: Sequence[Plain] | None, now_ms: int) -> None:
        """With the replies that came, or None if the target could not be reached."""
        transfer, self.transfer = self.transfer, None
        assert transfer is not None
        client = transfer.client
        if not self.is_replica:
            self.delete_keys(client.database, transfer.keys_to_delete(replies or ()), now_ms)
            client.written_offset = self.offset
        if client.wait is not None:
            self.end_wait(client, transfer.reply(replies))

    def delete_keys(self, database: Database, keys: Iterable[bytes], now_ms: int) -> None:
        """As one DEL that no client sent."""
        self.now_ms = now_ms
        self._batch += 1
        if deleted := [key for key in keys if database.delete(key)]:
            self.record(database, (b"DEL", *deleted))
        self._settle()

    def end_wait(self, client: Client, reply: Reply = None) -> None:
        """By default, as a timeout does. The caller keeps the timers."""
        assert client.wait is not None
        reply = client.wait.on_timeout() if reply is None else reply
        self._stop_waiting(client)
        client.deliver(reply if client.silence is None else _silenced(client, reply))

    def retry_at(self, client: Client, due_ms: int) -> None:
        """Run a waiting client's command again then, though none of its keys has changed."""
        self._retries_ms[client] = due_ms
        self.next_deadline_ms = min(self.next_deadline_ms, due_ms)

    def expire_due(self, now_ms: int, most: int) -> None:
        """Delete expired keys that nobody asks for: up to `most` in each database."""
        self.now_ms = now_ms
        self._batch += 1
        for client in [each for each, due_ms in self._retries_ms.items() if due_ms <= now_ms]:
            del self._retries_ms[client]
            for key in client.wait.keys if client.wait else ():
                self.ready_keys[client.database, key] = None
        self.next_deadline_ms = min(self._retries_ms.values(), default=NEVER_MS)
        for database in self.databases if self.expires_actively else ():
            database.expire_due(most)
            if (deadline_ms := database.next_deadline_ms) is not None:
                self.next_deadline_ms = min(self.next_deadline_ms, deadline_ms)
        self._settle()

    def record(self, database: Database, command: Sequence[bytes]) -> None:
        if self.is_replica or self.is_replaying:
            return
        self.offset += 1
        if self.effects is not None:
            self.effects.append(Effect(self.now_ms, database.number, command, self._batch))

    def pass_on(self, database: Database, kind: Kind, channel: bytes, text: bytes) -> None:
        """A published message is for the subscribers of other servers too: here, of replicas."""
        self.record(database, (kind.value.upper() + b"PUBLISH", channel, text))

    def keep_effects(self) -> None:
        if self.effects is None:
            self.effects = []

    @contextmanager
    def replaying(self, now_ms: int) -> Iterator[None]:
        """Inside, no key expires, nothing is refused or recorded, and no waiting client wakes."""
        caller, self.now_ms = self.current_client, now_ms
        self.current_client = Client(0, self.databases[0], lambda reply: None)
        self.is_replaying = True
        try:
            yield
        finally:
            self.is_replaying, self.current_client, self.now_ms = False, caller, now_ms
        self._settle()

    def replay(self, effects: Iterable[tuple[int, int, Sequence[bytes]]], release: Release) -> None:
        """Inside `replaying`. Each effect is its time, its database and a command of `release`."""
        client = self.current_client
        assert client is not None and self.is_replaying
        own, self.quirks = self.quirks, Profile(release)
        try:
            for self.now_ms, number, arguments in effects:
                client.database = self.databases[number]
                self._run(client, resolve(arguments), arguments)
        finally:
            self.quirks = own

    def set_primary(self, primary: Address | None) -> None:
        self.config = replace(self.config, replica_of=primary)
        self.is_replica = primary is not None

    def write_refusal(self) -> Error | None:
        if self.is_replica:
            return Error("READONLY You can't write against a read only replica.")
        if self.config.needs_replicas:
            good = 0 if self.replication is None else self.replication.good_replicas()
            if good < self.config.min_replicas_to_write:
                return Error("NOREPLICAS Not enough good replicas to write.")
        return None

    def _take(self, client: Client, command: Command, arguments: Sequence[bytes]) -> Reply | Wait:
        if client.subscriptions or not client.authenticated or command.group == "pubsub":
            admission.check_access(client, command, self.quirks)
        self.out_of_memory = self.config.maxmemory_bytes > 0 and not self.make_room()
        if self.out_of_memory:
            admission.check_needs_no_memory(client, command)
        may_refuse = self.is_replica or self.config.min_replicas_to_write
        if may_refuse and admission.writes(client, command) and (refusal := self.write_refusal()):
            raise refusal
        if client.transaction is not None and Flag.NOT_QUEUED not in command.flags:
            return admission.enqueue(client, command, arguments)
        offset_before = self.offset
        reply = self._run(client, command, arguments)
        if self.offset != offset_before or ConnectionQuirk.WAIT_IGNORES_READS not in self.quirks:
            client.written_offset = self.offset
        if isinstance(reply, Wait):
            client.wait, client.waiting_command = reply, arguments
            for key in reply.keys:
                client.database.waiters.add(key, client)
        return reply

    def make_room(self) -> bool:
        fits = self.is_replica or self.is_paused(self.now_ms) or eviction.make_room(self)
        self._batch += 1
        return fits

    def _run(self, client: Client, command: Command, arguments: Sequence[bytes]) -> Reply | Wait:
        assert command.run is not None
        context = Context(self, client, command, arguments)
        changes_before = self.changes
        if notifies := self.config.event_classes:
            self.notifier.begin_command(context)
        if self.tracker is not None:
            self.tracker.begin_command(context)
        try:
            reply: Reply | Wait = command.run(context, *arguments[command.name_words :])
        except errors.Unspecified as error:
            context.unspecified()
            reply = Error(error.message)
        except Error as error:
            reply = error.with_traceback(None)
        if notifies:
            self.notifier.end_command(failed=isinstance(reply, Error))
        if self.changes != changes_before and Flag.WRITE in command.flags:
            self.record(context.db, context.effect or arguments)
        if self.tracker is not None:
            self.tracker.end_command(context)
        return reply

    def _settle(self) -> None:
        """Tell the clients that wait for what has just changed."""
        while self.ready_keys:
            database, key = next(iter(self.ready_keys))
            del self.ready_keys[database, key]
            for client in list(database.waiters.get(key, ())):
                self._try_waking(client, key)
        if self.tracker is not None:
            self.tracker.send_broadcasts()

    def _try_waking(self, client: Client, key: bytes) -> None:
        wait = client.wait
        assert wait is not None
        if isinstance(client.database.peek(key), wait.kind):
            reruns = len(wait.keys) > 1 and ConnectionQuirk.WAKING_RERUNS_COMMAND in self.quirks
            arguments = client.waiting_command if reruns else wait.retry(key)
            self._batch += 1
            command, refusal = resolve(arguments), None
            if client.is_limited and ConnectionQuirk.WAKING_RERUNS_COMMAND in self.quirks:
                refusal = self.acl.refusal(client, command, client.waiting_command)
            waker, self.current_client = self.current_client, client
            messages: list[Reply] = []  # those that its own command causes follow the reply
            deliver, client.deliver = client.deliver, messages.append
            try:
                reply = refusal or self._run(client, command, arguments)
            finally:
                self.current_client, client.deliver = waker, deliver
            if not isinstance(reply, Wait):
                self.end_wait(client, reply)
            for message in messages:
                deliver(message)
        elif wait.if_key_goes is not None:
            self.end_wait(client, wait.if_key_goes)

    def _stop_waiting(self, client: Client) -> None:
        self._retries_ms.pop(client, None)
        if client.wait is not None:
            for key in client.wait.keys:
                client.database.waiters.remove(key, client)
            client.wait = None


def _silenced(client: Client, reply: Reply) -> Several:
    """What CLIENT REPLY leaves of a reply: only its pushes."""
    if client.silence is not Silence.ALL:
        client.silence = Silence.THIS if client.silence is Silence.THIS_AND_NEXT else None
    parts = reply if isinstance(reply, Several) else []
    return Several(part for part in parts if isinstance(part, Push))
