"""A simulated server, and clients whose programs a test writes."""

import asyncio

from redquake_worlds.sim.world import SimWorld
from redquake_worlds.systems import SINGLE


class Rig:
    """Also the world's observer."""

    def __init__(self, seed=1, latency_us=500):
        self.world = SimWorld(seed, latency_us, self)
        self.began, self.ended, self.commands = [], [], []
        self.address = None

    def command_sent(self, host, receiver, command, data):
        self.commands.append((host, command))

    def disk_synced(self, node):
        pass

    def node_changed(self, node, state):
        pass

    def fault_began(self, strike):
        self.began.append(strike.fault.kind)

    def fault_ended(self, strike):
        self.ended.append(strike.fault.kind)

    def node_died(self, node, cause):
        raise AssertionError(f"{node} died: {cause}")

    @property
    def now_ms(self):
        return self.world.now_ns() / 1e6

    def run(self, *programs, faults=(), seconds=60):
        """Run the programs as client-0, client-1 and so on. Give what each returned, or None."""
        results = [None] * len(programs)

        async def keep(client, program):
            results[client] = await program()

        async def direct():
            self.address = (await self.world.start(SINGLE))["server"]
            for client, program in enumerate(programs):
                self.world.add_client(f"client-{client}").spawn(keep(client, program))
            for fault in faults:
                self.world.inject(fault)
            await asyncio.sleep(seconds)

        self.world.run(direct())
        return results
