"""Servers and sentinels in the simulation, under a test's own control."""

import asyncio
import functools
import inspect
from random import Random

from redquake_reference.engine.config import Config
from redquake_reference.engine.values import Structure
from redquake_reference.link import Link
from redquake_reference.sentinel import Sentinel, Service, Settings
from redquake_reference.server import Server
from redquake_reference.wire.inline import split_words
from redquake_worlds.net.network import Network
from redquake_worlds.net.scheduler import Scheduler
from redquake_worlds.sim.host import SimHost
from reference.tests.transcripts import show

PORT = 7000

# Every type, with deadlines, a consumer group, several databases, and effects of chance and time.
EVERYTHING = """
    SET string value | SET volatile v EX 4000000000 | APPEND grown abc | SETBIT bits 77 1
    INCRBYFLOAT float 0.1 | RPUSH list a b c | HSET hash f 1 g 2 | PEXPIRE hash 4000000000000
    SADD set a b c d e | SPOP set 2 | ZADD zset 1.5 a -inf b | GEOADD places 13.4 52.5 berlin
    PFADD sketch a b c | PFCOUNT sketch | BF.ADD bloom x | XADD stream * f 1 | XADD stream * f 2
    XGROUP CREATE stream group 0 | XREADGROUP GROUP group alice COUNT 1 STREAMS stream >
    EVAL "redis.call('SET', KEYS[1], math.random(1000000))" 1 drawn
    SELECT 7 | SET other database | MULTI | INCR n | SELECT 15 | INCR n | EXEC | SELECT 0
"""


def lines(text):
    return [part.strip() for line in text.strip().splitlines() for part in line.split("|")]


def contents(engine):
    return {
        (each.number, key): (
            value.pack() if isinstance(value, Structure) else bytes(value),
            each.deadlines_ms.get(key),
        )
        for each in engine.databases
        for key, value in each.values.items()
    }


def address(name):
    return name, PORT


class Caller:
    def __init__(self, link, messages):
        self.link = link
        self.messages = messages

    def send(self, line):
        return self.link.call(*split_words(line.encode()))

    async def __call__(self, line):
        return show(await self.send(line))

    async def run(self, text):
        return [await self(line) for line in lines(text)]

    async def info(self):
        text = (await self.send("INFO")).decode()
        return dict(line.split(":", 1) for line in text.splitlines() if ":" in line)


class Lab:
    def __init__(self, seed):
        self.random = Random(seed)
        self.scheduler = Scheduler()
        self.network = Network(self.scheduler, seed, 500)
        self.network.tap = self._tap
        self.commands_sent = 0
        self.nodes, self.hosts, self.stops = {}, {}, {}
        self._makers, self._disks, self._cuts = {}, {}, []

    def run(self, test):
        task = self.network.add_host("test").create_task(asyncio.wait_for(test, 3600))
        task.add_done_callback(lambda _: self.scheduler.stop())
        try:
            self.scheduler.run()
        finally:
            for loop in self.network.loops:
                loop.kill()
            for loop in self.network.loops:
                loop.dismantle()
            asyncio._set_running_loop(None)
        return task.result()

    async def server(self, name, *, follows=None, disk=True, **settings):
        config = Config(replica_of=follows and address(follows), **settings)
        return await self.add(
            name, lambda host, stop: Server(host, config, host.disk if disk else None, stop)
        )

    async def sentinel(self, name, primary, replicas=(), peers=(), **settings):
        known = (tuple(map(address, names)) for names in (replicas, peers))
        services = [Service("main", address(primary), *known)]
        return await self.add(
            name, lambda host, stop: Sentinel(host, services, Settings(**settings), host.disk, stop)
        )

    async def add(self, name, make):
        """`make(host, on_stop)` gives the node, now and at every restart."""
        self._makers[name] = make
        return await self.start(name)

    async def start(self, name):
        life = len(self.network.loops)
        host = SimHost(self.network.add_host(name), self.scheduler, self.network.seed, life)
        self.hosts[name], host.disk = host, self._disks.get(name, host.disk)

        async def boot():
            self.nodes[name] = self._makers[name](host, functools.partial(self._stopped, name))
            await self.nodes[name].listen(*address(name))

        booting = host.loop.create_task(boot())
        while not booting.done():
            await asyncio.sleep(0)
        booting.result()
        return self.nodes[name]

    def crash(self, name):
        self.network.end_process(self.hosts[name].loop)
        self._disks[name] = self.hosts[name].disk.after_crash()

    def lose_power(self, name):
        self.network.end_process(self.hosts[name].loop)
        self._disks[name] = self.hosts[name].disk.after_power_loss(self.random)

    def isolate(self, *side):
        """From all other nodes. The test still reaches everyone."""

        def cut(sender, receiver):
            return "test" not in (sender, receiver) and (sender in side) != (receiver in side)

        self._cuts.append(cut)
        self.network.cut(cut)

    def heal(self):
        while self._cuts:
            self.network.mend(self._cuts.pop())

    async def connect(self, name):
        messages = []
        return Caller(await Link.open(address(name), messages.append), messages)

    async def ask(self, name, line):
        caller = await self.connect(name)
        reply = await caller(line)
        caller.link.close()
        return reply

    async def info(self, name):
        return await (await self.connect(name)).info()

    def data(self, name):
        return contents(self.nodes[name].engine)

    def _stopped(self, name, failure):
        self.stops[name] = failure

    def _tap(self, connection, command, data):
        self.commands_sent += 1
        connection.requests.send(data)


def simulated(test):
    """Runs `async def test(lab, ...)`. A parameter called `seed` seeds the lab."""

    @functools.wraps(test)
    def run(**parameters):
        lab = Lab(parameters.get("seed", 0))
        lab.run(test(lab, **parameters))

    _, *others = inspect.signature(test).parameters.values()
    run.__signature__ = inspect.Signature(others)
    return run
