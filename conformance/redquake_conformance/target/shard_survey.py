"""Whether a target has shards, judged by what it does: a proxy may pass on a backend's INFO."""

import re
from collections.abc import Iterable
from contextlib import closing, suppress

from redquake_conformance.target.sharding import Sharding
from redquake_conformance.target.target import Target, ask_at
from redquake_reference.redirects import is_redirect
from redquake_reference.slots import key_slot
from redquake_reference.wire import OK, Error
from redquake_worlds.external.connection import PATIENT_SECONDS, Broken, TargetConnection
from redquake_worlds.external.naming import new_prefix

_KEYS_TRIED = 16
_SAYS_CLUSTER = re.compile(rb"^(redis|server)_mode:cluster", re.MULTILINE)


def is_cluster_node(target: Target) -> bool:
    """It redirects some key, or it is the only primary and still holds commands to one slot."""
    keys = [_new_key() for _ in range(_KEYS_TRIED)]
    refusal = _first_error(target, ((b"DEL", key) for key in keys))
    if refusal is not None:
        return is_redirect(refusal) or refusal.code == "CLUSTERDOWN"
    info = target.ask(b"INFO")
    says_so = isinstance(info, bytes) and _SAYS_CLUSTER.search(info) is not None
    return says_so and _first_error(target, [(b"DEL", *keys)]) is not None


def sharding_of(target: Target) -> Sharding:
    def refusal(tagged: bool) -> Error | None:
        tags = (new_prefix(as_tag=tagged) for _ in range(_KEYS_TRIED))
        return _first_error(target, ((b"SUNION", _new_key(tag), _new_key(tag)) for tag in tags))

    key = _new_key()
    if not isinstance(target.ask(b"SUNION", key, key), list) or not (seen := refusal(False)):
        return Sharding()
    return Sharding(seen, honours_tags=refusal(True) is None)


def why_slots_stay(target: Target) -> str | None:
    """Why no slot of this cluster is to be moved, if none is."""
    assert target.cluster is not None
    layout, key = target.cluster.layout, _new_key()
    if not target.disposable:
        return "that needs --disposable"
    if len(layout.primaries) < 2:
        return "only one primary has slots"
    host, port = endpoint = target.cluster.endpoint_for(key)
    owner = target.cluster.address_of(endpoint)
    if ask_at(owner, b"CLUSTER", b"SETSLOT", b"%d" % key_slot(key), b"STABLE") != OK:
        return "the cluster does not take CLUSTER SETSLOT"
    if ask_at(owner, b"MIGRATE", host.encode(), b"%d" % port, key, b"0", b"1000") != b"NOKEY":
        return "the cluster does not take MIGRATE"
    return None


def _new_key(prefix: bytes = b"") -> bytes:
    return prefix + new_prefix() + b"k"


def _first_error(target: Target, commands: Iterable[tuple[bytes, ...]]) -> Error | None:
    with suppress(Broken), closing(TargetConnection(target.address, PATIENT_SECONDS)) as connection:
        for command in commands:
            if isinstance(reply := connection.call(*command), Error):
                return reply
    return None
