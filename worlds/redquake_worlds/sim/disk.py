"""A `Disk` in memory, which knows what was synced and so what a power loss may take."""

import errno
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random


@dataclass(eq=False)
class _File:
    content: bytearray = field(default_factory=bytearray)
    synced_bytes: int = 0
    before_truncation: bytes | None = None  # what was synced, until the truncation is too

    def copy(self) -> "_File":
        return _File(self.content.copy(), self.synced_bytes, self.before_truncation)

    def after_power_loss(self, random: Random) -> "_File":
        safe, at_risk = self.content[: self.synced_bytes], self.content[self.synced_bytes :]
        torn_at = random.randint(0, len(at_risk))
        fates = [
            safe if self.before_truncation is None else bytearray(self.before_truncation),
            safe + at_risk[:torn_at],
            safe + at_risk[:torn_at].ljust(len(at_risk), b"\0"),  # its length got there first
        ]
        (content,) = random.choices(fates, weights=(2, 1, 1))
        return _File(content, len(content))


class SimDisk:
    """Each life of a node has its own, so that a dead one's last callback writes to no other."""

    def __init__(self) -> None:
        self.before_sync: Callable[[], None] = lambda: None
        self._files: dict[str, _File] = {}
        # The folder as it was at its last sync, and after each change of names since.
        self._listings: list[dict[str, _File]] = [{}]

    def after_crash(self) -> "SimDisk":
        disk = SimDisk()
        copies = {file: file.copy() for listing in self._listings for file in listing.values()}
        disk._listings = [
            {name: copies[file] for name, file in listing.items()} for listing in self._listings
        ]
        disk._files = dict(disk._listings[-1])
        return disk

    def after_power_loss(self, random: Random) -> "SimDisk":
        disk = SimDisk()
        listing = random.choice([self._listings[0], random.choice(self._listings)])
        disk._files = {name: file.after_power_loss(random) for name, file in listing.items()}
        disk._listings = [dict(disk._files)]
        return disk

    def names(self) -> list[str]:
        return sorted(self._files)

    def read(self, name: str) -> bytes:
        return bytes(self._file(name).content)

    def append(self, name: str, data: bytes) -> None:
        if name not in self._files:
            self._files[name] = _File()
            self._names_changed()
        self._files[name].content += data

    def truncate(self, name: str, size_bytes: int) -> None:
        file = self._file(name)
        if size_bytes < file.synced_bytes:
            if file.before_truncation is None:
                file.before_truncation = bytes(file.content[: file.synced_bytes])
            file.synced_bytes = size_bytes
        file.content = file.content[:size_bytes].ljust(size_bytes, b"\0")

    def sync(self, name: str) -> None:
        file = self._file(name)
        self.before_sync()
        file.synced_bytes, file.before_truncation = len(file.content), None

    def rename(self, old: str, new: str) -> None:
        file = self._file(old)
        del self._files[old]
        self._files[new] = file
        self._names_changed()

    def remove(self, name: str) -> None:
        self._file(name)
        del self._files[name]
        self._names_changed()

    def sync_folder(self) -> None:
        self.before_sync()
        del self._listings[:-1]

    def _file(self, name: str) -> _File:
        if name not in self._files:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
        return self._files[name]

    def _names_changed(self) -> None:
        self._listings.append(dict(self._files))
