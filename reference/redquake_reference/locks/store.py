"""A node's term, vote, snapshot and log, in one journal: a base record, then changes."""

from contextlib import suppress

import msgspec
from msgspec import msgpack

from redquake_core.disk import Disk
from redquake_core.errors import UsageError
from redquake_reference.locks.raft.records import Ballot, Change, Durable, Entry, Snapshot
from redquake_reference.storage import Journal

FILE_NAME = "locks.redquake"
FORMAT = 1


class _Base(msgspec.Struct, array_like=True):
    node: int
    size: int
    ballot: Ballot
    snapshot: Snapshot
    entries: list[Entry]


class Store:
    def __init__(self, disk: Disk, node: int, size: int) -> None:
        self._journal = Journal(disk, FILE_NAME, FORMAT)
        self._node = node
        self._size = size

    def load(self) -> Durable:
        """Raises UsageError, with nothing changed, if the file is damaged or another node's."""
        records = self._journal.read()
        if not records:
            self.save(Durable())
            return Durable()
        try:
            base = msgpack.decode(records[0], type=_Base)
            changes = [msgpack.decode(record, type=Change) for record in records[1:]]
        except msgspec.DecodeError as error:
            raise self._journal.damage(f"holds a record that is not Raft's ({error})") from None
        if (base.node, base.size) != (self._node, self._size):
            raise UsageError(
                f"{FILE_NAME} belongs to node {base.node + 1} of {base.size}, "
                f"not to node {self._node + 1} of {self._size}"
            )
        durable = Durable(base.ballot, base.snapshot, base.entries)
        for change in changes:
            durable.update(change)
        self._journal.resume()
        return durable

    def save(self, unsaved: Change | Durable) -> None:
        if isinstance(unsaved, Change):
            self._journal.append(msgpack.encode(unsaved))
            self._journal.sync()
        else:
            base = _Base(self._node, self._size, unsaved.ballot, unsaved.snapshot, unsaved.entries)
            self._journal.replace([msgpack.encode(base)])

    def close(self) -> None:
        with suppress(OSError):  # all is synced already
            self._journal.seal()
