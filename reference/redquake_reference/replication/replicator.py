"""A server's place in a history of changes: at its head as a primary, or following as a replica.

Two servers with the same history id and offset hold the same data. So a server names a new history
whenever it might write something else at an offset than another has seen there: on promotion, on
every start as a primary, and on every start from a log, which loses the offset as it does in Redis.
"""

import math
from collections.abc import Callable, Sequence

from msgspec import msgpack

from redquake_core.host import Host
from redquake_reference.address import Address
from redquake_reference.engine import Client, Engine
from redquake_reference.engine.client import Peer
from redquake_reference.engine.surroundings import Fields
from redquake_reference.identity import new_id
from redquake_reference.replication.backlog import Backlog
from redquake_reference.replication.downstream import Downstream
from redquake_reference.replication.upstream import Upstream
from redquake_reference.storage import records
from redquake_reference.storage.records import Changes, Contents
from redquake_reference.wire import Error, Reply, Several

_PART_BYTES = 1024 * 1024
_DEMOTED = (
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)"
)


class Replicator:
    def __init__(
        self,
        host: Host,
        engine: Engine,
        commit: Callable[[], bool],
        on_received: Callable[[Changes | None], None],
    ) -> None:
        """`on_received` hears of the primary's changes once they are made; None is a snapshot."""
        self._host = host
        self._engine = engine
        self._on_received = on_received
        self._backlog = Backlog()
        self._downstream = Downstream(host, engine)
        self._upstream: Upstream | None = None
        self._unsent: list[bytes] = []
        self._syncs = dict.fromkeys(("sync_full", "sync_partial_ok", "sync_partial_err"), 0)
        self._unlinked_ms: int | None = None  # when it last lost a primary; None if it had none
        self.commit = commit
        self.port = 0

    def start(self, port: int) -> None:
        self.port = port
        if self._engine.config.replica_of is not None:
            self.follow(self._engine.config.replica_of)
        elif self._engine.offset:
            self.join_history(new_id(self._host))
        else:
            self._engine.history_id = new_id(self._host)

    def close(self) -> None:
        if self._upstream is not None:
            self._upstream.close()
        self._downstream.drop_all()

    def follow(self, primary: Address | None) -> None:
        engine = self._engine
        if self.is_linked:
            self.note_link_lost()
        if self._upstream is not None:
            self._upstream.close()
        engine.set_primary(primary)
        engine.keep_effects()
        if primary is None:
            self._upstream = self._unlinked_ms = None
            self.join_history(new_id(self._host))
            return
        self._upstream = Upstream(self, engine, primary)
        for client in [client for client in engine.clients.values() if client.wait is not None]:
            engine.end_wait(client, Error(_DEMOTED))
            client.closing = True

    def note_link_lost(self) -> None:
        self._unlinked_ms = self._host.wall_clock_ms()

    def join_history(self, history_id: bytes) -> None:
        """Our replicas learn its name when they connect again."""
        engine, backlog = self._engine, self._backlog
        if history_id != engine.history_id:
            backlog.parent_id, backlog.branched_at = engine.history_id, engine.offset
            engine.history_id = history_id
            self._downstream.drop_all()

    def add(self, changes: Changes, record: bytes | None = None) -> None:
        """They leave with `send`, which must wait for the disk."""
        record = record or msgpack.encode(changes)
        self._backlog.add(changes.start_offset, record, self._engine.config.backlog_bytes)
        self._unsent.append(record)

    def send(self) -> None:
        if self._unsent:
            unsent, self._unsent = self._unsent, []
            self._downstream.send(b"changes", *unsent)
        self._downstream.ask_for_acks()

    def take_changes(self, changes: Changes, record: bytes) -> None:
        engine = self._engine
        if changes.start_offset != engine.offset:
            raise ValueError(f"it sent offset {changes.start_offset}, not {engine.offset}")
        with engine.replaying(self._host.wall_clock_ms()):
            engine.replay(changes.effects, changes.release)
            engine.offset = changes.end_offset
            self.add(changes, record)
            self._on_received(changes)

    def take_snapshot(self, contents: Contents) -> None:
        engine, position = self._engine, contents.changes[-1]
        self._downstream.drop_all()
        self._backlog = Backlog()
        engine.history_id, engine.offset = position.history_id, position.end_offset
        self._on_received(None)
        records.load(engine, contents, self._host.wall_clock_ms())

    def attach(self, client: Client, history_id: bytes, offset: int) -> Reply:
        engine = self._engine
        if self._upstream is not None and not self.is_linked:
            raise Error("NOMASTERLINK Can't SYNC while not connected with my master")
        engine.flush_effects()
        engine.keep_effects()
        missed = self._missed(history_id, offset)
        client.peer = Peer.REPLICA
        client.replica_host = client.replica_host or client.address.rpartition(":")[0].strip("[]")
        self._downstream.add(client)
        if missed is not None:
            self._syncs["sync_partial_ok"] += 1
            return Several([[b"continue", engine.history_id], [b"changes", *missed]])
        self._syncs["sync_full"] += 1
        self._syncs["sync_partial_err"] += offset > 0
        data = msgpack.encode(records.snapshot(engine, engine.history_id))
        parts = [[b"part", data[at : at + _PART_BYTES]] for at in range(0, len(data), _PART_BYTES)]
        return Several([*parts, [b"snapshot"]])

    def _missed(self, history_id: bytes, offset: int) -> list[bytes] | None:
        engine, backlog = self._engine, self._backlog
        shares_past = history_id == backlog.parent_id and offset <= backlog.branched_at
        is_ours = history_id == engine.history_id or shares_past
        return backlog.since(offset, engine.offset) if is_ours else None

    def acknowledge(self, client: Client, offset: int) -> None:
        self._downstream.acknowledge(client, offset)

    def replicas_with(self, offset: int) -> int:
        return self._downstream.count_with(offset)

    def wait(self, client: Client, offset: int, wanted: int) -> None:
        self._downstream.wait(client, offset, wanted)

    def good_replicas(self) -> int:
        return self._downstream.count_good()

    @property
    def is_linked(self) -> bool:
        return self._upstream is not None and self._upstream.state == "connected"

    def data_age_s(self) -> float:
        if self._upstream is not None and self.is_linked:
            return self._upstream.silent_s
        if self._unlinked_ms is None:
            return math.inf
        return (self._host.wall_clock_ms() - self._unlinked_ms) / 1000

    def role(self) -> Sequence[Reply]:
        offset, upstream = self._engine.offset, self._upstream
        if upstream is None:
            replicas = [
                [client.replica_host.encode(), b"%d" % client.replica_port, b"%d" % progress.offset]
                for client, progress in self._downstream
                if progress.offset is not None
            ]
            return [b"master", offset, replicas]
        host, port = upstream.primary
        shown_offset = offset if upstream.state == "connected" else -1
        return [b"slave", host.encode(), port, upstream.state.encode(), shown_offset]

    def info(self) -> Fields:
        engine, backlog = self._engine, self._backlog
        upstream = self._upstream
        fields: Fields = self._replica_info(upstream) if upstream else {"role": "master"}
        replicas = list(self._downstream)
        fields["connected_slaves"] = len(replicas)
        if engine.config.needs_replicas:
            fields["min_slaves_good_slaves"] = self.good_replicas()
        for number, (client, progress) in enumerate(replicas):
            state = "send_bulk" if progress.offset is None else "online"
            fields[f"slave{number}"] = (
                f"ip={client.replica_host},port={client.replica_port},state={state},"
                f"offset={progress.offset or 0},lag={self._downstream.lag_s(progress)}"
            )
        return fields | {
            "master_failover_state": "no-failover",
            "master_replid": engine.history_id.decode(),
            "master_replid2": backlog.parent_id.decode(),
            "master_repl_offset": engine.offset,
            "second_repl_offset": backlog.branched_at,
            "repl_backlog_active": int(engine.effects is not None),
            "repl_backlog_size": engine.config.backlog_bytes,
            "repl_backlog_histlen": backlog.size_bytes,
        }

    def _replica_info(self, upstream: Upstream) -> Fields:
        is_up = self.is_linked
        fields: Fields = {
            "role": "slave",
            "master_host": upstream.primary[0],
            "master_port": upstream.primary[1],
            "master_link_status": "up" if is_up else "down",
            "master_last_io_seconds_ago": int(upstream.silent_s) if is_up else -1,
            "master_sync_in_progress": int(upstream.state == "sync"),
            "slave_repl_offset": self._engine.offset,
            "slave_priority": self._engine.config.replica_priority,
            "slave_read_only": 1,
        }
        if not is_up:
            age_s = self.data_age_s()
            fields["master_link_down_since_seconds"] = -1 if age_s == math.inf else int(age_s)
        return fields

    def stats(self) -> Fields:
        return dict(self._syncs)
