"""A node's machine: the process that comes and goes, and the disk and clock that stay."""

import traceback
from collections.abc import Callable, Mapping
from pathlib import PurePath
from random import Random

from redquake_worlds.net.connection import End
from redquake_worlds.net.network import Network
from redquake_worlds.sim.disk import SimDisk
from redquake_worlds.sim.host import SimHost
from redquake_worlds.sim.programs import PROGRAMS, Boot, Running
from redquake_worlds.systems import Node, System
from redquake_worlds.world import Address


class SimMachine:
    host: SimHost  # of its latest life

    def __init__(
        self,
        node: Node,
        system: System,
        addresses: Mapping[str, Address],
        network: Network,
        *,
        before_sync: Callable[[str], None],
        on_death: Callable[[str, str], None],
    ) -> None:
        self.running: Running | None = None
        self._node = node
        self._system = system
        self._addresses = addresses
        self._network = network
        self._before_sync = before_sync
        self._on_death = on_death
        self._lives = 0
        self._next_disk = SimDisk()
        self._forgotten: list[End] = []

    def start(self) -> None:
        name, network = self._node.name, self._network
        clock_ahead_ms = self.host.clock_ahead_ms if self._lives else 0
        self.host = SimHost(network.add_host(name), network.scheduler, network.seed, self._lives)
        self._lives += 1
        self.host.clock_ahead_ms = clock_ahead_ms
        self.host.disk = self._next_disk
        self.host.disk.before_sync = lambda: self._before_sync(name)
        self.host.loop.on_failure = self._die
        for end in self._forgotten:
            end.forget(self.host.loop)
        self._forgotten.clear()
        boot = Boot(self.host, self._node, self._system, self._addresses, self.host.loop.fail)
        self.host.spawn(self._boot(boot))

    def crash(self) -> None:
        self.running = None
        self._network.end_process(self.host.loop)
        self._next_disk = self.host.disk.after_crash()

    def lose_power(self) -> None:
        """Nobody is told: its peers find out when it is back, and resets their connections."""
        self.running = None
        self._forgotten = self._network.ends_on(self.host.loop)
        self.host.loop.kill()
        random = Random(f"{self._network.seed} disk {self._node.name} {self._lives}")
        self._next_disk = self.host.disk.after_power_loss(random)

    def jump_clock(self, by_ms: int) -> None:
        self.host.clock_ahead_ms += by_ms

    async def _boot(self, boot: Boot) -> None:
        running = await PROGRAMS[self._node.program](boot)
        if boot.host is self.host and self.host.loop.alive:
            self.running = running

    def _die(self, error: BaseException) -> None:
        self.crash()
        frames = traceback.extract_tb(error.__traceback__)
        where = f" in {frames[-1].name} ({PurePath(frames[-1].filename).name})" if frames else ""
        self._on_death(self._node.name, f"{type(error).__name__}{where}: {error}")
