"""A cluster in the simulation, under a test's own control."""

import asyncio

from redquake_reference.cluster import ClusterNode, first_tables
from redquake_reference.engine.config import Config
from reference.tests.durability.lab import PORT, address

TIMEOUT_S = 1
BUS_PORT = PORT + 10_000

# With three primaries, `b` is a key of the first, `c` of the second and `x` of the third.
THREE = ("p1", "p2", "p3")
REPLICAS = {"r1": "p1", "r2": "p2", "r3": "p3"}


async def until(condition, within_s=30):
    async with asyncio.timeout(within_s):
        while not condition():
            await asyncio.sleep(0.02)


class Cluster:
    def __init__(self, lab, **settings):
        self.lab = lab
        self.nodes = lab.nodes
        self.elections = []
        self._settings = {"node_timeout_ms": 1000 * TIMEOUT_S, **settings}

    @classmethod
    async def start(cls, lab, primaries=THREE, replicas=REPLICAS, **settings):
        cluster = cls(lab, **settings)
        followed = {address(name): address(primary) for name, primary in replicas.items()}
        for (name, _), table in first_tables([*map(address, primaries)], followed).items():
            await cluster.add(name, table)
        await until(lambda: all(cluster.is_synced(name) for name in replicas))
        return cluster

    async def add(self, name, table=None, **settings):
        config = Config(**self._settings | settings)

        def on_elected(epoch):
            self.elections.append((epoch, name))

        return await self.lab.add(
            name, lambda host, stop: ClusterNode(host, config, host.disk, stop, table, on_elected)
        )

    def id(self, name):
        return self.nodes[name].table.me.id

    def is_up(self, name):
        return self.nodes[name].engine.routing.is_up

    def is_synced(self, name):
        return self.nodes[name].replication.is_linked

    def primary_of(self, name):
        primary = self.nodes[name].engine.config.replica_of
        return primary and primary[0]

    def seen_by(self, observer, name):
        return self.nodes[observer].table.find(self.id(name))

    def view(self, name):
        return {
            each.address[0]: (each.primary_id, each.slots.spans, each.has_failed)
            for each in self.nodes[name].table.members
        }

    async def agree(self, *names):
        """Until they are up, and see the same."""
        names = names or list(self.nodes)
        await until(
            lambda: all(
                self.is_up(each) and self.view(each) == self.view(names[0]) for each in names
            )
        )

    async def tell(self, name, words):
        reply = await self.lab.ask(name, f"CLUSTER {words}")
        assert reply == "+OK", reply
