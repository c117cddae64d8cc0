"""Drives any world of real nodes from a test."""

import asyncio

from redquake_reference.link import Link


class Rig:
    """Runs `script(rig)` as the main task. Also the world's observer."""

    def __init__(self, kind):
        self.world = kind.create(1, 500, self)
        self.commands, self.struck, self.leaders, self.deaths, self.logs = [], [], [], [], {}
        self.fault_ended = lambda strike: None

    def command_sent(self, sender, receiver, command, data):
        self.commands.append((sender, receiver, command))

    def fault_began(self, strike):
        self.struck.append(strike.fault.kind)

    def elected(self, node):
        self.leaders.append(node)

    def node_died(self, node, cause):
        self.deaths.append((node, cause))

    def identified(self, target):
        self.target = target

    def node_logged(self, node, log):
        self.logs[node] = log

    def run(self, system, script, faults=()):
        async def direct():
            self.addresses = await self.world.start(system, faults)
            async with asyncio.timeout(120):
                return await script()

        return self.world.run(direct())

    async def ask(self, node, *words):
        link = await Link.open(self.addresses[node])
        return await link.call(*(str(word).encode() for word in words))

    async def until(self, condition):
        while not (await met if asyncio.iscoroutine(met := condition()) else met):
            await asyncio.sleep(0.01)

    async def has(self, node, key):
        return bool(await self.ask(node, "EXISTS", key))
