"""A node's data folder, real or simulated."""

from typing import Protocol


class Disk(Protocol):
    """A flat folder of files. Whatever was written outlives a crash of the process.

    A power loss keeps a file's bytes only up to its last `sync`; of the rest it may keep a part,
    or leave zeros. It keeps a new, renamed or removed name only after `sync_folder`.
    Failures are OSError.
    """

    def names(self) -> list[str]:
        """Sorted."""

    def read(self, name: str) -> bytes: ...

    def append(self, name: str, data: bytes) -> None:
        """This makes the file if it is missing."""

    def truncate(self, name: str, size_bytes: int) -> None: ...

    def sync(self, name: str) -> None: ...

    def rename(self, old: str, new: str) -> None:
        """At once, in place of any file called `new`."""

    def remove(self, name: str) -> None: ...

    def sync_folder(self) -> None: ...
