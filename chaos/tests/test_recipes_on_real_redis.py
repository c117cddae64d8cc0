"""Recipes use only what real Redis offers, and mean the same there."""

import asyncio

import pytest

from redquake_chaos.actors.client import ErrorReply, Refused
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.catalogue import scenario_named
from redquake_core.chaos import Settings
from redquake_core.host import RealHost
from redquake_worlds.systems import SINGLE


class HostWithoutWatchdogs(RealHost):
    def spawn(self, program):
        program.close()


async def outcomes(name, port, steps):
    def client(number):
        env = Env(
            client=number,
            host=HostWithoutWatchdogs(),
            system=SINGLE,
            addresses={"server": ("127.0.0.1", port)},
            settings=Settings(lease_ms=60_000),
            world="local",
            recorder=None,
            now_ns=None,
            actors=None,
        )
        return scenario_named(name).workload.client(env)

    clients, seen = [client(0), client(1)], []
    for step in steps.split("; "):
        number, operation = step.split(" ", 1)
        assert clients[int(number)].value_for(operation) is not None
        try:
            result = await clients[int(number)].perform(operation)
        except Refused:
            result = "refused"
        except ErrorReply as error:
            result = error.code
        seen.append(result)
    return seen


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # a world closes its clients' sockets
@pytest.mark.parametrize(
    ("name", "steps", "last_two"),
    [
        (
            "lock-reentrant",
            "0 acquire; 0 acquire; 0 extend; 0 release; 1 acquire; 0 release",
            ["refused", {"owner": 0, "depth": 1}],
        ),
        (
            "redlock",
            "0 acquire; 0 release; 1 acquire; 0 acquire",
            [{"owner": 1, "lease_ms": 60_000}, "refused"],
        ),
        ("lock-paused-holder", "0 increment; 1 increment", [1, 2]),
        (
            "txn-single",
            "0 txn append x; 1 txn append x and read x",
            [[["append", "x", 1]], [["append", "x", 2], ["r", "x", [1, 2]]]],
        ),
        (
            "txn-bank-watch",
            "0 transfer a b; " * 4 + "1 read",
            ["refused", {"a": 10, "b": 190, "c": 100}],
        ),
        (
            "txn-no-rollback",
            "0 convert c; 0 transfer a c; 1 read",
            ["WRONGTYPE", {"a": 70, "b": 100, "c": 100}],
        ),
    ],
)
def test_a_workload_runs_on_real_redis(start_redis, monkeypatch, name, steps, last_two):
    monkeypatch.setattr("redquake_chaos.scenarios.recipes.redlock.SERVER_TIMEOUT_MS", 30_000)
    assert asyncio.run(outcomes(name, start_redis(), steps))[-2:] == last_two
