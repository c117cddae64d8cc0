"""First questions to a target: whether it can be tested, what it is, and what time it has."""

import contextlib
import re
import time
from collections.abc import Callable
from functools import partial

from redquake_conformance.replies import plain
from redquake_conformance.target.identity import identify
from redquake_conformance.target.notifications import notifications_of
from redquake_conformance.target.safety import WHOLE_SERVER
from redquake_conformance.target.shard_survey import (
    is_cluster_node,
    sharding_of,
    why_slots_stay,
)
from redquake_conformance.target.target import Target
from redquake_core.errors import UsageError
from redquake_reference.engine.profiles import Profile
from redquake_reference.wire import OK, Error
from redquake_worlds.external.connection import (
    PATIENT_SECONDS,
    Breakage,
    Broken,
    TargetConnection,
    Unreachable,
)
from redquake_worlds.external.naming import new_prefix

MAX_KEYS_TO_SCAN = 1000

_CANNOT_WRITE = {
    "NOAUTH": "it needs a password: set REDISCLI_AUTH, or put :PASSWORD and an at sign before the "
    "URL's host",
    "NOPERM": "this user may not write keys that start with redquake:",
    "READONLY": "it is a read-only replica: aim at its primary",
    "CLUSTERDOWN": "its cluster is down",
    **dict.fromkeys(
        ("OOM", "LOADING", "BUSY", "MISCONF", "NOREPLICAS", "MASTERDOWN", "DENIED"),
        "it takes no writes now ({code})",
    ),
}


def survey(
    target: Target,
    profile: Profile | None,
    likely: Profile | None = None,
    before_writing: Callable[[Target], None] = lambda target: None,
) -> None:
    """Raises UsageError if the target cannot be tested."""
    try:
        if not target.disposable:  # first, as each new kind of command costs memory
            target.watch_memory()
        target.wait_until_ready()
        if is_cluster_node(target):
            target.join_cluster()
        target.identity = identify(target.ask(b"INFO"), profile, likely)
        target.profile = target.identity.profile
        _find_databases(target)
        before_writing(target)
        _check_writable(target)
        target.clear_leftovers()
        if target.cluster is None:
            target.sharding = sharding_of(target)
        elif reason := why_slots_stay(target):
            target.left_out |= dict.fromkeys(("CLUSTER", "MIGRATE"), reason)
        _mind_other_users(target)
        target.notifications = notifications_of(target)
        target.watch_memory()
        set_clock(target)
    except Unreachable as error:
        if target.process is not None and str(error) == _CANNOT_WRITE["NOAUTH"]:
            raise UsageError("a target given by --start must take no password") from None
        raise UsageError(f"cannot test {target.name}: {error}") from None


def _check_writable(target: Target) -> None:
    key = new_prefix() + b"k"
    deleted = target.ask(b"DEL", key)
    if isinstance(deleted, Error) and deleted.code in _CANNOT_WRITE:
        raise Unreachable(_CANNOT_WRITE[deleted.code].format(code=deleted.code))
    if isinstance(deleted, Error | Breakage) and not target.disposable:
        raise UsageError(
            f"{target.name} has no DEL, so our keys would stay in it; "
            "give --disposable if that does no harm"
        )
    target.note([key], [target.address.database])
    try:
        written = target.ask(b"SET", key, b"a")
    finally:
        target.delete([key], [target.address.database])
    if isinstance(written, Error) and written.code in _CANNOT_WRITE:
        raise Unreachable(_CANNOT_WRITE[written.code].format(code=written.code))


def _find_databases(target: Target) -> None:
    home = target.address.database
    other = 1 if home == 0 else 0
    has_other = target.ask(b"SELECT", b"%d" % other) == OK
    target.databases = [home, other] if has_other else [home]


def _mind_other_users(target: Target) -> None:
    if target.disposable:
        if any(isinstance(answer, Error | Breakage) for answer in target.ask_all(b"FLUSHALL")):
            reason = "they need an empty server, and FLUSHALL fails"
            target.left_out |= dict.fromkeys(("DBSIZE", "KEYS", "RANDOMKEY", "SCAN"), reason)
        return
    target.left_out |= dict.fromkeys(sorted(WHOLE_SERVER), "they need --disposable")
    keyspaces = (each for each in target.ask_all(b"INFO", b"keyspace") if isinstance(each, bytes))
    sizes = re.findall(rb"keys=(\d+)", b"".join(keyspaces))
    size = max([*map(int, sizes), _count(target, b"DBSIZE")])
    if size > MAX_KEYS_TO_SCAN:
        target.left_out["SCAN"] = f"the server holds over {MAX_KEYS_TO_SCAN:,} keys"
    if _count(target, b"PUBSUB", b"NUMPAT"):
        target.left_out["PUBLISH"] = "other clients subscribe to patterns, and might hear it"


def _count(target: Target, *command: bytes) -> int:
    """The greatest on any node."""
    return max((each for each in target.ask_all(*command) if isinstance(each, int)), default=0)


def set_clock(target: Target) -> None:
    ways: list[Callable[[TargetConnection], float | None]]
    ways = [_ask_by_time, partial(_ask_by_ttl, target), _ask_nothing]
    for ask_ms in ways:
        with (
            contextlib.suppress(Broken, Unreachable, TypeError, ValueError),
            contextlib.ExitStack() as stack,
        ):
            connections = (
                stack.enter_context(contextlib.closing(TargetConnection(address, PATIENT_SECONDS)))
                for address in target.primaries
            )
            target.clock.set(partial(ask_ms, connection) for connection in connections)
            return


def _ask_by_time(connection: TargetConnection) -> float:
    seconds, microseconds = plain(connection.call(b"TIME"))
    return int(seconds) * 1000 + int(microseconds) / 1000


def _ask_by_ttl(target: Target, connection: TargetConnection) -> float:
    """Proxies have no TIME, but what is left until a fixed deadline tells it too."""
    key, deadline_ms = new_prefix() + b"k", int(time.time() + 86_400 * 365) * 1000
    commands = [(b"SET", key, b"a"), (b"PEXPIREAT", key, b"%d" % deadline_ms), (b"PTTL", key)]
    target.note([key], [target.address.database])
    try:
        left_ms = plain(connection.call_all([*commands, (b"DEL", key)])[2])
    finally:
        target.delete([key], [target.address.database])
    if not isinstance(left_ms, int) or abs(deadline_ms - left_ms - time.time() * 1000) > 3_600_000:
        raise ValueError("it does not tell the time")
    return deadline_ms - left_ms


def _ask_nothing(connection: TargetConnection) -> None:
    connection.call(b"PING")
