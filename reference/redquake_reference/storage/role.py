"""Whose replica a server is, as CONFIG REWRITE keeps it across restarts."""

from msgspec import Struct, msgpack

from redquake_core.disk import Disk
from redquake_reference.address import Address
from redquake_reference.storage.journal import Journal


class _Role(Struct):
    started_with: Address | None
    primary: Address | None


class RoleFile:
    """The kept role outranks the one given at the start, unless the user has changed that one."""

    def __init__(self, disk: Disk, started_with: Address | None) -> None:
        self._journal = Journal(disk, "role.redquake", version=1)
        self._started_with = started_with
        self._is_outdated = False

    def read(self) -> Address | None:
        for record in self._journal.read():
            role = msgpack.decode(record, type=_Role)
            if role.started_with == self._started_with:
                return role.primary
            self._is_outdated = True
        return self._started_with

    def resume(self) -> None:
        if self._is_outdated:
            self.write(self._started_with)

    def write(self, primary: Address | None) -> None:
        self._journal.replace([msgpack.encode(_Role(self._started_with, primary))])
