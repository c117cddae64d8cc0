"""A `Disk` that is a real folder."""

import fcntl
import os
from pathlib import Path

from redquake_core.errors import UsageError


class RealDisk:
    """Makes the folder if it is missing, and keeps other servers out of it until `close`.

    The lock is on the folder itself, so it leaves no file and ends with the process.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._appending: dict[str, int] = {}
        try:
            _make_folder(folder)
            self._descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise UsageError(f"cannot keep data in {folder}: {error.strerror}") from None
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(self._descriptor)
            raise UsageError(f"another server is using {folder}") from None

    def close(self) -> None:
        for name in list(self._appending):
            self._forget(name)
        os.close(self._descriptor)

    def names(self) -> list[str]:
        return sorted(path.name for path in self._folder.iterdir())

    def read(self, name: str) -> bytes:
        return (self._folder / name).read_bytes()

    def append(self, name: str, data: bytes) -> None:
        descriptor, rest = self._open(name), memoryview(data)
        while rest:
            rest = rest[os.write(descriptor, rest) :]

    def truncate(self, name: str, size_bytes: int) -> None:
        os.ftruncate(self._open(name), size_bytes)

    def sync(self, name: str) -> None:
        os.fsync(self._open(name))

    def rename(self, old: str, new: str) -> None:
        (self._folder / old).replace(self._folder / new)
        self._forget(old)
        self._forget(new)

    def remove(self, name: str) -> None:
        (self._folder / name).unlink()
        self._forget(name)

    def sync_folder(self) -> None:
        os.fsync(self._descriptor)

    def _open(self, name: str) -> int:
        if name not in self._appending:
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            self._appending[name] = os.open(self._folder / name, flags, 0o600)
        return self._appending[name]

    def _forget(self, name: str) -> None:
        if name in self._appending:
            os.close(self._appending.pop(name))


def _make_folder(folder: Path) -> None:
    """A new folder's own name must outlive a power loss too."""
    if folder.exists():
        return
    _make_folder(folder.parent)
    folder.mkdir(exist_ok=True)
    parent = os.open(folder.parent, os.O_RDONLY)
    try:
        os.fsync(parent)
    finally:
        os.close(parent)
