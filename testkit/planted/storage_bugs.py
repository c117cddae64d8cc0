"""Bugs to plant in the server's storage, to see that the `txn-single` search catches each."""

from typing import Any
from unittest.mock import patch

from redquake_reference.engine import Engine
from redquake_reference.server import Server
from redquake_reference.storage import Journal
from redquake_reference.storage.records import Changes
from redquake_reference.storage.store import Store
from testkit.planted.patching import Bugs

BUGS = Bugs()


@BUGS.in_place_of(Journal, "sync")
def skipped_fsync(right: Any, journal: Journal) -> None:
    pass


@BUGS.in_place_of(Server, "_flush")
def reply_before_the_write(right: Any, server: Any) -> None:
    for outbox in server._to_flush:
        outbox.send()
    right(server)


@BUGS.in_place_of(Engine, "replay")
def transaction_replayed_in_part(right: Any, engine: Engine, effects: Any, release: Any) -> None:
    right(engine, effects[:1], release)


@BUGS.in_place_of(Store, "write")
def transaction_logged_in_parts(right: Any, store: Store, changes: Changes) -> None:
    for offset, effect in enumerate(changes.effects, changes.start_offset + 1):
        right(store, Changes(changes.history_id, offset, [effect], changes.release))


@BUGS.in_place_of(Store, "write")
def rewrite_loses_its_tail(right: Any, store: Any, changes: Changes) -> None:
    """The first record after a rewrite goes to the old file."""
    if store.saves > getattr(store, "saves_seen", 0):
        store.saves_seen = store.saves
    else:
        right(store, changes)


@BUGS.in_place_of(Journal, "replace")
def rename_not_synced(right: Any, journal: Any, records: Any) -> None:
    with patch.object(journal._disk, "sync_folder"):
        right(journal, records)


@BUGS.in_place_of(Journal, "_write_draft")
def rewrite_not_synced(right: Any, journal: Any, records: Any) -> Any:
    with patch.object(journal._disk, "sync"):
        return right(journal, records)


@BUGS.in_place_of(Journal, "resume")
def torn_tail_left_in_place(right: Any, journal: Journal) -> None:
    journal.torn_bytes = 0
    right(journal)
