"""What client libraries do by default."""

from functools import partial
from typing import Any

from redquake_chaos.actors.python.client_env import ClientEnv
from redquake_chaos.actors.python.code import UserCode
from redquake_chaos.scenarios.scenario import Claim, Scenario, Weakness
from redquake_chaos.scenarios.user.functions import Functions
from redquake_chaos.scenarios.user.general import FunctionWorkload
from redquake_checkers.resends import check_resends
from redquake_worlds.systems import SINGLE


def _default_client(env: ClientEnv) -> Any:
    import redis  # it takes longer to import than the whole catalogue

    return redis.Redis(env.host, env.port)


def _increment(client: Any) -> Any:
    return client.incr("counter")


def _read(client: Any) -> int:
    return int(client.get("counter") or 0)


_COUNTING = partial(Functions, {"increment": _increment, "read": _read})

SCENARIOS = (
    Scenario(
        "retry-increment",
        SINGLE,
        FunctionWorkload(
            UserCode(_default_client, adapter=_COUNTING),
            "INCR through redis-py's default client",
            operations=("increment",),
            inputs={},
            final=("read",),
        ),
        faults=("drop-reply",),
        claim=Claim("an increment counts once at most", check_resends),
        is_users_code=True,
        breaks=Weakness(
            "applied-twice",
            "Redis(host, port) sends a command again when its reply is lost. from_url() does not.",
        ),
    ),
)
