"""The lock service's own client, with its errors in a workload's terms."""

from collections.abc import Iterator
from contextlib import contextmanager

from redquake_chaos.actors.client import CommandError, Refused
from redquake_chaos.actors.env import Env
from redquake_checkers.lock_service import LOST
from redquake_checkers.locks import REFUSED
from redquake_reference.locks.client.asynchronous import AsyncLockClient
from redquake_reference.locks.client.errors import LockError, LockLost, NotAcquired, OutcomeUnknown
from redquake_worlds.systems.locks import PROGRAM

LOCK = "lock"

_SHORTEST_TTL_S = 1.0


def nodes_in_turn(env: Env, skip: int = 0) -> list[str]:
    """Each client begins at a different node."""
    nodes = env.system.running(PROGRAM)
    first = (env.client + skip) % len(nodes)
    return [*nodes[first:], *nodes[:first]]


def lock_client(env: Env, nodes: list[str]) -> AsyncLockClient:
    return AsyncLockClient(
        *("{}:{}".format(*env.addresses[node]) for node in nodes),
        session_ttl_s=max(2 * env.settings.lease_ms / 1000, _SHORTEST_TTL_S),
        timeout_s=env.settings.timeout_ms / 1000,
    )


@contextmanager
def with_workload_errors(env: Env) -> Iterator[None]:
    """What the client says had no effect is recorded so, and a checker then holds it to that."""
    try:
        yield
    except NotAcquired:
        raise Refused(REFUSED) from None
    except LockLost:
        raise Refused(LOST) from None
    except LockError as error:
        env.traffic.requests += isinstance(error, OutcomeUnknown)
        raise CommandError(str(error)) from None
