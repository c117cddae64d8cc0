"""A file of checksummed records, which is safe against a power loss at any point.

    file:   "redquake", format version (4), size when it was made (8), CRC-32 of those (4), records
    record: mark (2), size (8), the file's synced size (8), CRC-32 of the body (4),
            CRC-32 of the record's offset and those (4), body

Numbers are big-endian. A file is made whole under another name, and then grows only at its end.
So a power loss can spoil only what came after the last sync, and each record says where that was.
"""

import logging
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple
from zlib import crc32

from redquake_core.disk import Disk
from redquake_core.errors import UsageError

_MAGIC = b"redquake"
_MARK = b"\xf5\x9e"
_FILE_HEAD = struct.Struct(">8sIQ")
_RECORD_HEAD = struct.Struct(">2sQQI")
_CRC_BYTES = 4
_FIRST_RECORD = _FILE_HEAD.size + _CRC_BYTES
_FRAME_BYTES = _RECORD_HEAD.size + _CRC_BYTES
_HOLE = bytes(16)  # what a block that never reached the disk reads as; no head holds so many zeros

_log = logging.getLogger(__name__)


class DamageError(UsageError):
    """A file cannot be trusted. Nothing has been changed."""


class _Head(NamedTuple):
    end: int
    synced_bytes: int
    body_crc: int


class Journal:
    """Call `read`, make sense of the records, and call `resume`; then `append`, `sync`, `replace`.

    `version` is the format of the records. They are never empty. Disk failures are OSError. After
    one that leaves the file's state unknown, `failure` is set and every later write fails too.
    """

    def __init__(self, disk: Disk, name: str, version: int) -> None:
        self.name = name
        self.size_bytes = 0
        self.base_bytes = 0  # its size after the last `replace`
        self.torn_bytes = 0
        self.failure: OSError | None = None
        self._disk = disk
        self._version = self.read_version = version  # older files are read too
        self._draft = f"{name}.new"
        self._synced_bytes = 0

    @property
    def is_synced(self) -> bool:
        return self._synced_bytes == self.size_bytes

    def read(self) -> list[bytes]:
        """The records before any torn tail; none if there is no file. It changes nothing."""
        if self.name not in self._disk.names():
            return []
        data = self._disk.read(self.name)
        self.base_bytes = self._check_file_head(data)
        records, at = [], _FIRST_RECORD
        while (head := _head_at(data, at)) and head.end <= len(data):
            body = data[at + _FRAME_BYTES : head.end]
            if crc32(body) != head.body_crc:
                break
            if body:
                records.append(body)
            at = head.end
        if at < self.base_bytes or not _is_tear(data, at):
            raise self.damage(f"is damaged at byte {at}")
        self.size_bytes, self.torn_bytes = at, len(data) - at
        return records

    def resume(self) -> None:
        """Make the file, or drop its torn tail. What `read` gave is durable from here on."""
        if not self.size_bytes:
            self.replace(())
            return
        self._remove_draft()
        if self.torn_bytes:
            self._disk.truncate(self.name, self.size_bytes)
            _log.warning("Dropped a torn tail of %d bytes from %s.", self.torn_bytes, self.name)
        self._disk.sync(self.name)  # a crashed process may have left it unsynced
        self._disk.sync_folder()
        self._synced_bytes = self.size_bytes

    def append(self, record: bytes) -> None:
        """After a power loss the record is there whole, or not at all."""
        framed = _frame(record, self.size_bytes, self._synced_bytes)
        with self._or_fail_for_good():
            self._disk.append(self.name, framed)
        self.size_bytes += len(framed)

    def sync(self) -> None:
        if not self.is_synced:
            with self._or_fail_for_good():
                self._disk.sync(self.name)
            self._synced_bytes = self.size_bytes

    def seal(self) -> None:
        """Before a clean stop: so that harm to the last records cannot pass for a torn tail."""
        self.sync()
        self.append(b"")
        self.sync()

    def replace(self, records: Iterable[bytes]) -> None:
        """Durably, and all at once. If it fails with no `failure`, the old file is still good."""
        if self.failure is not None:
            raise self.failure
        size_bytes = self._write_draft(list(records))
        with self._or_fail_for_good():
            self._disk.rename(self._draft, self.name)
            self._disk.sync_folder()
        self.size_bytes = self.base_bytes = self._synced_bytes = size_bytes

    def damage(self, what: str) -> DamageError:
        return DamageError(f"{self.name} {what}; nothing was changed")

    def _check_file_head(self, data: bytes) -> int:
        if len(data) < _FIRST_RECORD or not data.startswith(_MAGIC):
            raise self.damage("is damaged, or is not redquake's")
        _, version, base_bytes = _FILE_HEAD.unpack_from(data)
        if not 1 <= version <= self._version:
            raise self.damage(f"has format {version}, and this release reads up to {self._version}")
        if data[:_FIRST_RECORD] != _file_head(version, base_bytes):
            raise self.damage("is damaged in its header")
        self.read_version = version
        return int(base_bytes)

    def _write_draft(self, records: list[bytes]) -> int:
        size_bytes = _FIRST_RECORD + sum(_FRAME_BYTES + len(record) for record in records)
        self._remove_draft()
        try:
            self._disk.append(self._draft, _file_head(self._version, size_bytes))
            at = _FIRST_RECORD
            for record in records:
                self._disk.append(self._draft, _frame(record, at, synced_bytes=at))
                at += _FRAME_BYTES + len(record)
            self._disk.sync(self._draft)
        except OSError:
            with suppress(OSError):
                self._remove_draft()
            raise
        return size_bytes

    def _remove_draft(self) -> None:
        if self._draft in self._disk.names():
            self._disk.remove(self._draft)

    @contextmanager
    def _or_fail_for_good(self) -> Iterator[None]:
        """A sync that succeeds after a failed one proves nothing: the kernel may drop the pages."""
        if self.failure is not None:
            raise self.failure
        try:
            yield
        except OSError as error:
            self.failure = error
            raise


def _file_head(version: int, base_bytes: int) -> bytes:
    head = _FILE_HEAD.pack(_MAGIC, version, base_bytes)
    return head + crc32(head).to_bytes(_CRC_BYTES)


def _frame(body: bytes, offset: int, synced_bytes: int) -> bytes:
    head = _RECORD_HEAD.pack(_MARK, len(body), synced_bytes, crc32(body))
    return head + _head_crc(head, offset) + body


def _head_crc(head: bytes, offset: int) -> bytes:
    """With the offset, so that a record quoted inside another's body is not taken for one."""
    return crc32(offset.to_bytes(8) + head).to_bytes(_CRC_BYTES)


def _head_at(data: bytes, offset: int) -> _Head | None:
    crc_at = offset + _RECORD_HEAD.size
    head = data[offset:crc_at]
    if data[crc_at : crc_at + _CRC_BYTES] != _head_crc(head, offset):
        return None
    _, body_bytes, synced_bytes, body_crc = _RECORD_HEAD.unpack(head)
    return _Head(offset + _FRAME_BYTES + body_bytes, synced_bytes, body_crc)


def _is_tear(data: bytes, bad_at: int) -> bool:
    """Whether a power loss explains a bad record: it is the last, or unsynced with a hole in it."""
    own = _head_at(data, bad_at)
    later = dict(_heads_from(data, own.end if own else bad_at + 1))
    if not later:
        return True
    was_synced = any(head.synced_bytes > bad_at for head in later.values())
    return not was_synced and _HOLE in data[bad_at : min(later)]


def _heads_from(data: bytes, offset: int) -> Iterator[tuple[int, _Head]]:
    while (offset := data.find(_MARK, offset)) >= 0:
        head = _head_at(data, offset)
        if head:
            yield offset, head
        offset = head.end if head else offset + 1
