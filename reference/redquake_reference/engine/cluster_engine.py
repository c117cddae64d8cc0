"""The engine of a cluster's node: it runs only what belongs to its slots."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from redquake_reference.engine import admission
from redquake_reference.engine.chooser import Chooser
from redquake_reference.engine.client import Client, Wait
from redquake_reference.engine.config import Config
from redquake_reference.engine.engine import DEFAULTS, Engine
from redquake_reference.engine.pubsub import Kind
from redquake_reference.engine.quirks.bugs import BugQuirk
from redquake_reference.engine.quirks.cluster import ClusterQuirk
from redquake_reference.engine.routed_keys import crosses_databases, routed_keys
from redquake_reference.engine.routing import CLUSTER_IS_DOWN, Request, Routing
from redquake_reference.engine.scripts import declares_writes
from redquake_reference.engine.table import Command, Flag, resolve
from redquake_reference.slots import key_slot
from redquake_reference.wire import Error, Push, Reply


class ClusterEngine(Engine):
    """It needs no bus. Whoever changes `routing` calls `routing_changed` afterwards."""

    mode = "cluster"

    def __init__(self, routing: Routing[Any], chooser: Chooser, config: Config = DEFAULTS) -> None:
        super().__init__(chooser, replace(config, cluster_enabled=True))
        self.routing = routing

    def execute(self, client: Client, arguments: Sequence[bytes], now_ms: int) -> Reply | Wait:
        """ASKING holds for the next command, or for all of the transaction that it starts."""
        reply = super().execute(client, arguments, now_ms)
        if client.asking and client.transaction is None:
            client.asking = len(arguments) == 1 and arguments[0].upper() == b"ASKING"
        return reply

    def refusal(self, client: Client, command: Command, arguments: Sequence[bytes]) -> Error | None:
        """What the command would get here in place of a reply, outside a transaction."""
        return self.routing.refusal(self._request(client, command, arguments), self._exists)

    def routing_changed(self) -> None:
        """Turn away the clients that wait, or listen, for what is no longer served here."""
        for client in [each for each in self.clients.values() if each.wait and each.wait.keys]:
            command = resolve(client.waiting_command)
            request = self._request(client, command, client.waiting_command)
            if refusal := self.routing.refusal_of_wait(request):
                self.end_wait(client, refusal)
        listeners = self.subscribers[Kind.SHARD]
        for channel in sorted(listeners):
            if not self.routing.is_in_my_shard(key_slot(channel)):
                for client in list(listeners[channel]):
                    self.subscribers.remove(Kind.SHARD, channel, client)
                    left = len(client.subscriptions.get(Kind.SHARD, ()))
                    client.deliver(Push([b"sunsubscribe", channel, left]))

    def admit_from_script(
        self, caller: Client, command: Command, arguments: Sequence[bytes], *, one_slot: bool
    ) -> None:
        keys = routed_keys(command, arguments, self.quirks)
        if not keys or (self.is_replica and Flag.WRITE in command.flags):
            return
        if refusal := self.refusal(caller, command, arguments):
            if refusal.message == CLUSTER_IS_DOWN:
                raise Error("ERR Script attempted to access a key while the cluster is down")
            raise Error("ERR Script attempted to access a non local key in a cluster node")
        if not one_slot:
            return
        if caller.first_key is None:
            caller.first_key = keys[0]
        if key_slot(caller.first_key) != key_slot(keys[0]):
            raise Error("ERR Script attempted to access keys that do not hash to the same slot")

    def _take(self, client: Client, command: Command, arguments: Sequence[bytes]) -> Reply | Wait:
        if not client.authenticated:
            return super()._take(client, command, arguments)
        ends_transaction = command.name == "EXEC" and client.transaction is not None
        if ends_transaction:
            request = self._transaction_request(client)
        else:
            request = self._request(client, command, arguments)
        client.first_key = request.keys[0] if request.keys else None
        is_queued = client.transaction is not None and not ends_transaction
        puts_off = is_queued and ClusterQuirk.MISSING_KEYS_WAIT_FOR_EXEC in self.quirks
        refusal = self.routing.refusal(request, (lambda key: True) if puts_off else self._exists)
        if refusal is None:
            return super()._take(client, command, arguments)
        if ends_transaction:
            client.end_transaction()
            return refusal
        return admission.refuse(client, arguments, refusal)

    def _request(self, client: Client, command: Command, arguments: Sequence[bytes]) -> Request:
        names_channels = command.group == "pubsub"
        is_script = self.is_replica and command.group == "scripting"
        return Request(
            routed_keys(command, arguments, self.quirks),
            Flag.WRITE in command.flags
            or (is_script and declares_writes(self, command, arguments)),
            client.asking or command.name == "RESTORE-ASKING",
            client.accepts_replica or names_channels,
            names_channels,
            command.name == "MIGRATE",
            crosses_databases(command, arguments)
            and ClusterQuirk.CROSSING_DATABASES_WAITS_FOR_MOVE in self.quirks,
        )

    def _transaction_request(self, client: Client) -> Request:
        assert client.transaction is not None
        parts = [self._request(client, *queued) for queued in client.transaction.queued]
        will_fail = client.transaction.refused or client.watch_broken
        if will_fail and ClusterQuirk.FAILED_EXEC_IS_NOT_ROUTED in self.quirks:
            parts = []
        keys = [key for part in parts for key in part.keys]
        stored = [key for part in parts[: self._checked_count(client)] for key in part.stored_keys]
        skips_channels = (
            stored != keys
            and len(set(map(key_slot, keys))) == 1
            and ClusterQuirk.EXEC_IS_ROUTED_BY_KEYS_ALONE in self.quirks
        )
        return Request(
            stored if skips_channels and stored else keys,
            any(part.writes for part in parts),
            client.asking,
            client.accepts_replica,
            names_channels=skips_channels and not stored,
            waits_for_move=any(part.waits_for_move for part in parts),
        )

    def _checked_count(self, client: Client) -> int | None:
        """How many of a transaction's commands have their keys looked for. None is all."""
        assert client.transaction is not None
        for position, (command, _) in enumerate(client.transaction.queued):
            if command.group == "pubsub" and BugQuirk.PUBSUB_HIDES_ALL_KEYS in self.quirks:
                return 0
            if (
                command.name.endswith("PUBLISH")
                and BugQuirk.PUBLISH_HIDES_LATER_KEYS in self.quirks
            ):
                return position
        return None

    def _try_waking(self, client: Client, key: bytes) -> None:
        wait, words = client.wait, client.waiting_command
        assert wait is not None
        is_due = isinstance(client.database.peek(key), wait.kind) or wait.if_key_goes is not None
        if is_due and ClusterQuirk.WAKING_IS_ROUTED_AGAIN in self.quirks:
            # Only after ASKING can it have begun to wait on a node that is importing.
            request = replace(self._request(client, resolve(words), words), asking=True)
            if refusal := self.routing.refusal(request, self._exists):
                return self.end_wait(client, refusal)
        return super()._try_waking(client, key)

    def _exists(self, key: bytes) -> bool:
        return self.databases[0].peek(key) is not None
