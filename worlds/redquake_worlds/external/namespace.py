"""One run's keys on a target: their prefix, the node that serves them, and their removal."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from redquake_reference.redirects import redirect_in
from redquake_reference.slots import hashed_part
from redquake_reference.wire import Error, Reply
from redquake_worlds.external.address import Address
from redquake_worlds.external.connection import (
    PATIENT_SECONDS,
    Broken,
    TargetConnection,
    Unreachable,
)
from redquake_worlds.external.ledger import Ledger
from redquake_worlds.external.naming import new_prefix
from redquake_worlds.world import WorldError

_REDIRECTS = 5
_TRIES = 10
_BETWEEN_TRIES_S = 0.05


class KeyNamespace:
    """The prefix is a hash tag, so on a cluster or a proxy all of a run's keys lie together."""

    def __init__(self, target: Address) -> None:
        self.prefix = new_prefix(as_tag=True)
        self.address = _owner_of(self.prefix, target)
        self._target = target
        self._ledger = Ledger(target)

    def note(self, key: bytes) -> None:
        self._ledger.note([key])

    def call_all(self, commands: Sequence[Sequence[bytes]]) -> list[Reply]:
        """On a connection of its own, with no fault in the way. Keys go as they are."""
        with connected(self.address) as connection:
            return connection.call_all(commands)

    def close(self) -> None:
        with closing(self._ledger):
            try:
                _remove(self._ledger.keys, self._target)
            except WorldError as error:
                raise WorldError(
                    f"{error}; the next run there removes our keys, {self.prefix.decode()}*"
                ) from None
            self._ledger.forget(list(self._ledger.keys))


@contextmanager
def connected(address: Address) -> Iterator[TargetConnection]:
    try:
        with closing(TargetConnection(address, PATIENT_SECONDS)) as connection:
            yield connection
    except (Unreachable, Broken) as error:
        raise WorldError(f"cannot reach {address.shown}: {error}") from None


def remove_keys(target: Address, keys: list[bytes]) -> bool:
    """Those of a killed `conform` may lie on several nodes."""
    by_tag = defaultdict(list)
    for key in keys:
        by_tag[hashed_part(key)].append(key)
    for together in by_tag.values():
        _remove(together, target)
    return True


def _remove(keys: Collection[bytes], target: Address) -> None:
    """Until none is found, as a command may still have been on its way."""
    if not keys:
        return
    with connected(_owner_of(next(iter(keys)), target)) as connection:
        for attempt in range(_TRIES):
            removed = connection.call_all([(b"DEL", key) for key in keys])
            if attempt and all(count == 0 for count in removed):
                return
            time.sleep(_BETWEEN_TRIES_S)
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
            raise WorldError(
                f"{address.shown} needs a password: set REDISCLI_AUTH, "
                "or give redis://:PASSWORD@HOST:PORT"
            )
        redirect = redirect_in(reply)
        if redirect is None or redirect.code != "MOVED" or isinstance(address.endpoint, str):
            break
        host, port = redirect.endpoint
        address = replace(address, endpoint=(host or address.endpoint[0], port))
    raise WorldError(f"{address.shown} will not serve keys that begin `redquake:`: {refusal}")
