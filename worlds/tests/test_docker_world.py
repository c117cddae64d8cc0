"""Faults on containers. Each test asserts an order or a least time, so load cannot fail it."""

import asyncio

import pytest

from redquake_core.steps import EVERY_NODE, Crash, Partition, Pause
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world
from redquake_worlds.systems import SINGLE
from redquake_worlds.systems.redis import REPLICATED, SINGLE_ALWAYS
from redquake_worlds.world import Disturbed
from worlds.tests.real_rig import Rig

pytestmark = pytest.mark.docker

LONG_MS = 600_000


@pytest.fixture
def rig(plain_image):
    return Rig(open_world(WorldOptions("docker", image=plain_image)))


def container_of(engine, role):
    [container] = engine.containers.list(all=True, filters={"name": f"-{role}$"})
    return container


def test_a_killed_node_comes_back_with_what_it_wrote(rig, engine):
    async def script():
        await rig.ask("server", "SET", "k", "v")
        rig.world.inject(Pause(host="server", duration_ms=2000))
        rig.world.inject(Crash(host="server", duration_ms=1))
        await rig.world.heal()
        [network] = engine.networks.list(filters={"label": "org.redquake.play"})
        assert network.attrs["Internal"]
        assert not any(each["Ports"] for each in engine.api.containers())
        return await rig.ask("server", "GET", "k")

    assert rig.run(SINGLE_ALWAYS, script) == b"v"
    assert rig.target.startswith("Redis 7.")
    assert rig.logs["server"].count("Ready to accept connections") == 2
    assert not rig.deaths


def test_a_filter_cuts_one_link_one_way_and_outlasts_a_crash(rig, engine):
    def ignored_by(node):
        rules = container_of(engine, f"{node}-filter").exec_run("nft list chain redquake cuts")
        return rules.output.count(b"drop")

    async def script():
        link = {"host": "primary", "peers": ("replica-1",), "direction": "outbound"}
        rig.world.inject(Partition(**link, duration_ms=LONG_MS))
        await rig.ask("primary", "SET", "k", "v")
        await rig.until(lambda: rig.has("replica-2", "k"))
        assert not await rig.has("replica-1", "k")
        rig.fault_ended = restarts.append
        rig.world.inject(Crash(host="replica-1", duration_ms=1))
        await rig.until(lambda: restarts)
        await rig.ask("replica-1", "PING")
        await asyncio.sleep(1)
        assert not await rig.has("replica-1", "k")
        assert [ignored_by("replica-1"), ignored_by("primary")] == [1, 0]

    restarts = []
    rig.run(REPLICATED, script)


def test_healing_waits_for_what_a_filter_dropped(rig):
    async def script():
        await rig.ask("primary", "SET", "first", "v")
        await rig.until(lambda: rig.has("replica-1", "first"))
        rig.world.inject(Partition(host="primary", peers=(EVERY_NODE,), duration_ms=1700))
        await rig.ask("primary", "SET", "k", "v")
        await rig.world.heal()
        return await rig.has("replica-1", "k")

    assert rig.run(REPLICATED, script)


def test_a_pause_is_the_engines_and_a_paused_node_is_cleared_away(rig, engine):
    async def script():
        rig.world.inject(Pause(host="server", duration_ms=LONG_MS))
        await rig.until(lambda: container_of(engine, "server").status == "paused")

    rig.run(SINGLE, script)
    assert rig.struck == ["pause"]


def test_a_node_that_ends_by_itself_is_told_of(rig):
    async def script():
        with pytest.raises(ConnectionError):
            await rig.ask("server", "SHUTDOWN")
        await rig.until(lambda: rig.deaths)

    rig.run(SINGLE, script)
    assert rig.deaths == [("server", "exit status 0")]


def test_a_node_whose_sidecar_is_taken_away_is_not_blamed(rig, engine):
    async def script():
        container_of(engine, "server-filter").kill()
        await rig.until(lambda: rig.deaths)

    with pytest.raises(Disturbed, match="something else stopped"):
        rig.run(SINGLE, script)
