"""One play's place on a target: its prefix, the node that serves it, and the keys to remove."""

import fcntl
import hashlib
import os
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from redquake_reference.redirects import redirect_in
from redquake_reference.wire import Error, Reply
from redquake_worlds.target.address import Address
from redquake_worlds.target.connection import PATIENT_SECONDS, Broken, Connection, Unreachable
from redquake_worlds.target.naming import new_prefix
from redquake_worlds.world import WorldError

_LEDGER = "redquake-keys-format-1"  # a line of hex for each key
_REDIRECTS = 5
_SWEEPS = 10
_STRAGGLERS_S = 0.05


class Lodging:
    """The prefix is a hash tag, so on a cluster or a proxy all of a play's keys lie together.

    Keys are noted in a file before they are made, so that a later run can remove those of one that
    was killed, with no search through the target's own.
    """

    def __init__(self, target: Address) -> None:
        self.prefix = new_prefix(as_tag=True)
        self.address = _owner_of(self.prefix, target)
        self._target = target
        self._keys: set[bytes] = set()
        self._ledger = tempfile.NamedTemporaryFile(  # noqa: SIM115 - until `close`
            buffering=0, prefix=_ledger_name(target), delete=False
        )
        fcntl.flock(self._ledger, fcntl.LOCK_EX)

    def note(self, key: bytes) -> None:
        if key not in self._keys:
            self._keys.add(key)
            self._ledger.write(key.hex().encode() + b"\n")

    def call_all(self, commands: Sequence[Sequence[bytes]]) -> list[Reply]:
        """On a connection of its own, with no fault in the way. Keys go as they are."""
        with connected(self.address) as connection:
            return connection.call_all(commands)

    def close(self) -> None:
        with self._ledger:
            try:
                _remove(self._keys, self._target)
            except WorldError as error:
                raise WorldError(
                    f"{error}; the next run there removes our keys, {self.prefix.decode()}*"
                ) from None
            Path(self._ledger.name).unlink()


@contextmanager
def connected(address: Address) -> Iterator[Connection]:
    try:
        with closing(Connection(address, PATIENT_SECONDS)) as connection:
            yield connection
    except (Unreachable, Broken) as error:
        raise WorldError(f"cannot reach {address.shown}: {error}") from None


def clear_leftovers(target: Address) -> None:
    """The keys of this user's runs that were killed."""
    for path in Path(tempfile.gettempdir()).glob(f"{_ledger_name(target)}*"):
        with suppress(OSError, ValueError), path.open() as ledger:  # it is in use, or gone
            status = os.fstat(ledger.fileno())
            if status.st_uid == os.getuid() and status.st_size:  # an empty one may be unlocked yet
                fcntl.flock(ledger, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove([bytes.fromhex(line) for line in ledger if line.endswith("\n")], target)
                path.unlink()


def _ledger_name(target: Address) -> str:
    place = hashlib.sha256(repr((target.endpoint, target.database)).encode())
    return f"{_LEDGER}-{place.hexdigest()[:16]}-"


def _remove(keys: Collection[bytes], target: Address) -> None:
    """Until none is found, as a command may still have been on its way."""
    if not keys:
        return
    with connected(_owner_of(next(iter(keys)), target)) as connection:
        for sweep in range(_SWEEPS):
            removed = connection.call_all([(b"DEL", key) for key in keys])
            if sweep and all(count == 0 for count in removed):
                return
            time.sleep(_STRAGGLERS_S)
    raise WorldError(f"{target.shown} would not delete our keys")


def _owner_of(key: bytes, address: Address) -> Address:
    """The target itself, unless it is a cluster."""
    for _ in range(_REDIRECTS):
        with connected(address) as connection:
            reply = connection.call(b"EXISTS", key)
        if not isinstance(reply, Error):
            return address
        refusal = reply.message
        if reply.code == "NOAUTH":
            raise WorldError(f"{address.shown} needs a password: redis://:PASSWORD@HOST:PORT")
        redirect = redirect_in(reply)
        if redirect is None or redirect.code != "MOVED" or isinstance(address.endpoint, str):
            break
        host, port = redirect.endpoint
        address = replace(address, endpoint=(host or address.endpoint[0], port))
    raise WorldError(f"{address.shown} will not serve keys that begin `redquake:`: {refusal}")
