import asyncio
from collections import Counter

import pytest

from redquake_reference.link import Link
from redquake_reference.locks.client.asynchronous import AsyncLockClient
from redquake_reference.wire import Error
from redquake_worlds.sim.world import SimWorld
from redquake_worlds.systems.locks import THREE_NODES


class Sim:
    """Three nodes in the simulation, and a test's program as client-0. Also their observer."""

    def __init__(self):
        self.world = SimWorld(1, 500, self)
        self.inject = self.world.inject
        self.leaders, self.deaths, self.sent, self.struck = [], [], Counter(), Counter()

    def run(self, program):
        async def play(done):
            done.set_result(await program())

        async def direct():
            self.addresses = await self.world.start(THREE_NODES)
            done = asyncio.get_running_loop().create_future()
            self.world.add_client("client-0").spawn(play(done))
            await asyncio.wait_for(done, 600)

        self.world.run(direct())
        assert not self.deaths

    @property
    def now_s(self):
        return self.world.now_ns() / 1e9

    @property
    def leader(self):
        return self.leaders[-1]

    @property
    def followers(self):
        return [node for node in self.addresses if node != self.leader]

    def client(self, node=None, **options):
        return AsyncLockClient("{}:{}".format(*self.addresses[node or self.leader]), **options)

    async def link(self, node):
        return await Link.open(self.addresses[node])

    async def say(self, node, line):
        """One command on a connection of its own. An error is given as its code."""
        link = await self.link(node)
        reply = await link.call(*line.encode().split())
        link.close()
        return reply.code if isinstance(reply, Error) else reply

    async def session(self, ttl_ms=60_000):
        return (await self.say(self.leader, f"SESSION.OPEN {ttl_ms}")).decode()

    def command_sent(self, sender, receiver, command, data):
        self.sent[command] += 1

    def disk_synced(self, node):
        pass

    def node_changed(self, node, state):
        pass

    def fault_began(self, strike):
        self.struck[strike.fault.kind] += 1

    def fault_ended(self, strike):
        pass

    def elected(self, node):
        self.leaders.append(node)

    def node_died(self, node, cause):
        self.deaths.append(f"{node} died: {cause}")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """A test that takes `sim` is a coroutine, and runs in it."""
    given = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    if "sim" not in given:
        return None
    given["sim"].run(lambda: pyfuncitem.obj(**given))
    return True


@pytest.fixture
def sim():
    return Sim()
