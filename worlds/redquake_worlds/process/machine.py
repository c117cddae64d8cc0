"""A real node: the processes that come and go, and the host that stands for each."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from redquake_core.text import printable
from redquake_worlds.process.backend import Backend, Process
from redquake_worlds.process.host import RealLoop
from redquake_worlds.process.network import RealNetwork
from redquake_worlds.process.programs import Claim, NotYet, Program
from redquake_worlds.process.sockets import is_served_outside
from redquake_worlds.world import Address, Disturbed, WorldError

_DYING_POLL_S = 0.004
_DEATH_POLL_S = 0.1
_START_WAIT_S = 2.0
_REDIAL_S = 0.02
_REDIALS = 25
_PORT_CLASH = "address already in use"
_LAST_LINES = 4
_CLOCK_TOLERANCE_MS = 500


class _Incarnation:
    def __init__(self, loop: RealLoop) -> None:
        self.loop = loop
        self.began_s = loop.time()
        self.process: Process | None = None
        self.settled = asyncio.Event()  # it answers, or it has ended
        self.killed = asyncio.Event()


class RealMachine:
    """After a crash its port opens at once, and connections wait until the process answers."""

    _life: _Incarnation

    def __init__(
        self,
        program: Program,
        backend: Backend,
        network: RealNetwork,
        *,
        on_claim: Callable[[str, Claim], None] | None,
        on_death: Callable[[str, str], None],
    ) -> None:
        self.program = program
        self.name = program.plan.node.name
        self._ports = program.plan.ports[self.name]
        self._backend = backend
        self._network = network
        self._on_claim = on_claim
        self._on_death = on_death
        self._living: asyncio.Task[object] | None = None
        self._clock_ahead_ms = 0

    @property
    def is_starting(self) -> bool:
        """Not for ever, or a node that hangs would stop the story."""
        life = self._life
        return not life.settled.is_set() and life.loop.time() < life.began_s + _START_WAIT_S

    def start(self) -> None:
        self._life = life = _Incarnation(self._network.add_host(self.name))
        for port in self._ports:
            dial = partial(self._dial, life, self.program.listens_at(port))
            self._network.forward(life.loop, port.public, dial)
        self._living = self._network.scheduler.spawn(self._live(life, self._living))

    def crash(self) -> None:
        self.check_alive()
        self._end(self._life)

    def lose_power(self) -> None:
        raise NotImplementedError("killing a process loses nothing that it has written")

    def jump_clock(self, by_ms: int) -> None:
        self._clock_ahead_ms += by_ms
        self._backend.set_clock(self.name, self._clock_ahead_ms)

    def check_alive(self) -> None:
        """Report it if the process has died by itself."""
        life = self._life
        if not (life.loop.alive and life.process and (ending := life.process.ending())):
            return
        self._end(life)
        last_output = self.last_output()
        if _PORT_CLASH in last_output.lower():
            raise Disturbed(f"{self.name} found its port taken: {last_output}")
        self._on_death(self.name, ending)

    def last_output(self) -> str:
        log = self._backend.log(self.name).splitlines()
        lines = [line for line in log if line[:1].strip()]  # a stack trace's frames are indented
        return printable(" | ".join(lines[-_LAST_LINES:])) or "(none)"

    async def until_up(self) -> None:
        """Outside any host, as is `catch_up`. It also returns if the node has died."""
        await self._life.settled.wait()

    async def catch_up(self) -> None:
        """Return once it has dealt with all that was sent to it."""
        with suppress(NotYet):
            await self.program.ping()
            if self._clock_ahead_ms:
                await self._check_clock()

    async def _check_clock(self) -> None:
        """A program that the jump did not reach would seem to have survived it."""
        earliest_ms = time.time() * 1000 + self._clock_ahead_ms - _CLOCK_TOLERANCE_MS
        its_ms = await self.program.wall_clock_ms()
        latest_ms = time.time() * 1000 + self._clock_ahead_ms + _CLOCK_TOLERANCE_MS
        if its_ms is not None and not earliest_ms <= its_ms <= latest_ms:
            raise WorldError(
                f"the clock of {self.name} did not jump: libfaketime cannot reach a program that "
                "is linked statically, or that reads the time without the C library"
            )

    def _end(self, life: _Incarnation) -> None:
        if life.loop.alive:
            self._network.end_process(life.loop)
            for port in self._ports:
                self._network.close_port(port.public)
            life.killed.set()
            life.settled.set()

    async def _live(self, life: _Incarnation, last_life: asyncio.Task[object] | None) -> None:
        try:
            for port in self._ports:
                if life.loop.alive and port.public != port.private:
                    self._network.open_port(port.public)
            if last_life is not None:
                await last_life
            if not life.loop.alive:
                return
            life.process = await self._backend.launch(self.name, self.program.launch())
        except OSError as error:  # this machine is out of ports, files, processes or space
            raise Disturbed(f"cannot start {self.name}: {error}") from None
        life.loop.adopt(life.process)
        watching = self._network.scheduler.spawn(self._watch(life))
        try:
            while life.loop.alive:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_DEATH_POLL_S):
                        await life.killed.wait()
                if life is self._life:
                    self.check_alive()
        finally:
            watching.cancel()
            self.program.close()
        while life.process.ending() is None:  # until then it has its ports and files
            await asyncio.sleep(_DYING_POLL_S)

    async def _watch(self, life: _Incarnation) -> None:
        while not life.settled.is_set():
            try:
                await self.program.ping()
                await self.program.set_up()
            except NotYet:
                await asyncio.sleep(self.program.poll_s / 10)
            else:
                self._check_signals_reach_it(life)
                life.settled.set()
        while self._on_claim is not None:
            with suppress(NotYet):
                if claim := await self.program.leader():
                    self._on_claim(self.name, claim)
            await asyncio.sleep(self.program.poll_s)

    def _check_signals_reach_it(self, life: _Incarnation) -> None:
        """A server that a pause or a crash did not reach would seem to have survived it."""
        group = life.process.group if life.process else None
        if group is not None and is_served_outside(self._ports[0].private, group):
            raise WorldError(
                f"{self.program.launch().command[0]} left {self.name} outside its process group, "
                "where no pause or crash would reach it; `exec` the server, in the foreground"
            )

    async def _dial(self, life: _Incarnation, address: Address, relay: asyncio.Protocol) -> None:
        """The dialler believes it is connected, so it cannot try again if a port opens late."""
        protocol = self.program.towards_it(relay)
        await life.settled.wait()
        for _ in range(_REDIALS):
            if not life.loop.alive:  # the next process must not get what was sent to this one
                break
            with suppress(ConnectionRefusedError):
                await asyncio.get_running_loop().create_connection(lambda: protocol, *address)
                return
            await asyncio.sleep(_REDIAL_S)
        raise ConnectionRefusedError
