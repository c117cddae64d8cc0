"""The server's one data file: a snapshot, and the log of what has changed since.

A snapshot and a rewrite of the log are the same act. With one file, no change of settings can
leave a newer file hidden behind an older one.
"""

import asyncio
import logging
from collections.abc import Callable

from msgspec import msgpack

from redquake_core.disk import Disk
from redquake_core.host import Host
from redquake_reference.engine import Engine
from redquake_reference.engine.config import DATA_FORMAT, Fsync
from redquake_reference.engine.surroundings import Fields
from redquake_reference.storage import records
from redquake_reference.storage.journal import Journal
from redquake_reference.storage.records import Changes, Contents
from redquake_reference.storage.role import RoleFile

DATA_FILE = "data.redquake"

_EVERYSEC_S = 1
_MESSAGES = (b"PUBLISH", b"SPUBLISH")

_log = logging.getLogger(__name__)


class Store:
    """`write` each change, then `settle` before anything that reveals it leaves the server."""

    def __init__(
        self, host: Host, disk: Disk, engine: Engine, commit: Callable[[], object]
    ) -> None:
        """`commit` brings the engine's effects to `write`, calls `settle`, and handles failure."""
        self._host = host
        self._engine = engine
        self._commit = commit
        self._journal = Journal(disk, DATA_FILE, DATA_FORMAT)
        self._role = RoleFile(disk, engine.config.replica_of)
        self._lacks_changes = False  # the log was off, so only a snapshot can mend the file
        self._wants_snapshot = self._last_save_failed = self._sync_is_due = False
        self._size_at_last_try_bytes = self._saved_offset = 0
        self._sync_timer: asyncio.TimerHandle | None = None
        self.saves = 0
        self.saved_ms = host.wall_clock_ms()

    def open(self) -> None:
        """Load the data and the role. Raises DamageError before it changes anything, or OSError."""
        engine, contents = self._engine, self._read()
        engine.set_primary(self._role.read())
        self._role.resume()
        if contents is None:
            self._journal.replace(records.snapshot(engine, engine.history_id))
            return
        records.load(engine, contents, self._host.wall_clock_ms())
        if engine.config.appendonly:  # Redis takes its position from a snapshot, never from a log
            engine.history_id, engine.offset = engine.run_id, 0
        else:
            last = contents.changes[-1]
            engine.history_id, engine.offset = last.history_id, last.end_offset
        self._saved_offset = engine.offset
        self._journal.resume()
        if self._journal.read_version != DATA_FORMAT:  # an older release would misread what we add
            self._journal.replace(records.snapshot(engine, engine.history_id))
        self._size_at_last_try_bytes = self._journal.base_bytes

    def close(self, *, save: bool) -> None:
        if self._sync_timer is not None:
            self._sync_timer.cancel()
        if self._journal.failure is None:
            if save and self._lacks_changes:
                self.save()
            self._journal.seal()

    def write(self, changes: Changes) -> None:
        effects = [effect for effect in changes.effects if effect[2][0] not in _MESSAGES]
        if not effects:
            return
        if self._engine.config.appendonly and not self._lacks_changes:
            record = Changes(changes.history_id, changes.end_offset, effects, changes.release)
            self._journal.append(msgpack.encode(record))
        else:
            self._lacks_changes = True

    def start_over(self) -> None:
        """The engine's data was replaced as a whole."""
        self._lacks_changes = True

    def settle(self) -> None:
        """Make what was written as durable as the settings ask. Raises OSError."""
        config, journal = self._engine.config, self._journal
        if self._lacks_changes and config.appendonly:
            self._snapshot()
        elif self._wants_snapshot or self._has_outgrown():
            self._try_snapshot()
        if journal.failure is not None:
            raise journal.failure
        if config.appendfsync is Fsync.ALWAYS or self._sync_is_due:
            self._sync_is_due = False
            journal.sync()
        elif config.appendfsync is Fsync.EVERYSEC and not (journal.is_synced or self._sync_timer):
            self._sync_timer = asyncio.get_running_loop().call_later(_EVERYSEC_S, self._ring)

    def save(self) -> None:
        self._engine.flush_effects()
        self._snapshot()

    def save_soon(self) -> None:
        self._wants_snapshot = True

    def sync_before_replying(self) -> None:
        self._sync_is_due = True

    def reload(self) -> None:
        self._engine.flush_effects()
        if self._lacks_changes:
            self._snapshot()
        if (contents := self._read()) is None:
            raise self._journal.damage("is gone")
        self._journal.resume()
        records.load(self._engine, contents, self._host.wall_clock_ms())

    def keep_role(self) -> None:
        self._role.write(self._engine.config.replica_of)

    def info(self) -> Fields:
        status = "err" if self._last_save_failed else "ok"
        return {
            "rdb_changes_since_last_save": max(0, self._engine.offset - self._saved_offset),
            "rdb_bgsave_in_progress": 0,
            "rdb_last_save_time": self.saved_ms // 1000,
            "rdb_last_bgsave_status": status,
            "rdb_saves": self.saves,
            "aof_rewrite_in_progress": 0,
            "aof_rewrite_scheduled": int(self._wants_snapshot),
            "aof_last_bgrewrite_status": status,
            "aof_rewrites": self.saves,
            "aof_last_write_status": "ok",
            "aof_current_size": self._journal.size_bytes,
            "aof_base_size": self._journal.base_bytes,
        }

    def _read(self) -> Contents | None:
        stored = self._journal.read()
        try:
            return records.decode(stored) if stored else None
        except ValueError as error:
            raise self._journal.damage(f"holds what this release cannot read ({error})") from None

    def _has_outgrown(self) -> bool:
        config, size_bytes = self._engine.config, self._journal.size_bytes
        return (
            size_bytes > config.rewrite_min_bytes
            and config.rewrite_percentage > 0
            and size_bytes * 100 > self._size_at_last_try_bytes * (100 + config.rewrite_percentage)
        )

    def _try_snapshot(self) -> None:
        try:
            self._snapshot()
        except OSError as error:
            _log.warning("Could not rewrite %s: %s.", DATA_FILE, error.strerror)

    def _snapshot(self) -> None:
        self._wants_snapshot, self._last_save_failed = False, True
        try:
            self._journal.replace(records.snapshot(self._engine, self._engine.history_id))
        finally:
            self._size_at_last_try_bytes = self._journal.size_bytes
        self._lacks_changes = self._last_save_failed = False
        self._saved_offset = self._engine.offset
        self.saves += 1
        self.saved_ms = self._host.wall_clock_ms()

    def _ring(self) -> None:
        self._sync_timer, self._sync_is_due = None, True
        self._commit()
