"""Keys are noted in a file before they are made, so that a later run can remove those of one that
was killed, with no search through the target's own. A run holds a lock on its file while it lives.
"""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from redquake_worlds.external.address import Address
from redquake_worlds.world import WorldError

_NAME = "redquake-keys-format-1"  # a line of hex for each key


class Ledger:
    """Of one database. It has a file only while it has keys."""

    def __init__(self, target: Address) -> None:
        self.keys: set[bytes] = set()
        self._name = _name_for(target)
        self._file: IO[bytes] | None = None

    def note(self, keys: Iterable[bytes]) -> None:
        if not (new := set(keys) - self.keys):
            return
        try:
            if self._file is None:
                self._file = tempfile.NamedTemporaryFile(  # noqa: SIM115 - until `close`
                    buffering=0, prefix=self._name, delete=False
                )
                fcntl.flock(self._file, fcntl.LOCK_EX)
            self._file.write(b"".join(key.hex().encode() + b"\n" for key in new))
        except OSError as error:
            raise WorldError(f"cannot note our keys in a temporary file: {error}") from None
        self.keys |= new

    def forget(self, keys: Iterable[bytes]) -> None:
        """Call this when they have been deleted."""
        self.keys.difference_update(keys)
        if self._file is not None and not self.keys:
            Path(self._file.name).unlink(missing_ok=True)
            self.close()

    def close(self) -> None:
        """Keys that are not forgotten are left to the next run."""
        if self._file is not None:
            self._file.close()
            self._file = None


def clear_leftovers(target: Address, delete: Callable[[list[bytes]], bool]) -> None:
    """The keys of this user's runs that were killed. `delete` says whether they are gone."""
    for path in Path(tempfile.gettempdir()).glob(f"{_name_for(target)}*"):
        with suppress(OSError, ValueError), path.open() as ledger:  # it is in use, or gone
            status = os.fstat(ledger.fileno())
            if status.st_uid == os.getuid() and status.st_size:  # an empty one may be unlocked yet
                fcntl.flock(ledger, fcntl.LOCK_EX | fcntl.LOCK_NB)
                keys = [bytes.fromhex(line) for line in ledger if line.endswith("\n")]
                if delete([key for key in keys if key.startswith(b"redquake:")]):
                    path.unlink()


def _name_for(target: Address) -> str:
    place = hashlib.sha256(repr((target.endpoint, target.database)).encode())
    return f"{_NAME}-{place.hexdigest()[:16]}-"
