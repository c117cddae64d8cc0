"""One run on real nodes."""

import asyncio
import shlex
import time
from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, TypeVar

from redquake_core.chaos import USUAL_LATENCY_US
from redquake_core.history import NS_PER_MS
from redquake_core.steps import Fault
from redquake_worlds.net.faults import Nemesis
from redquake_worlds.net.roles import Roles
from redquake_worlds.process.backend import Backend
from redquake_worlds.process.elections import Elections
from redquake_worlds.process.host import RealHost, outside
from redquake_worlds.process.machine import RealMachine
from redquake_worlds.process.network import RealNetwork
from redquake_worlds.process.programs import NotYet, Plan, Program, Software
from redquake_worlds.process.scheduler import RealScheduler
from redquake_worlds.process.workspace import Workspace
from redquake_worlds.resharding import ReshardError
from redquake_worlds.resharding.forming import form_cluster
from redquake_worlds.systems import System
from redquake_worlds.systems.sharded import CLUSTER, PROXY
from redquake_worlds.world import Address, Disturbed, Observer, RestartProxy, WorldError

T = TypeVar("T")

# From the run's workspace, and the kinds of fault that its story has.
BackendMaker = Callable[[Workspace, Collection[str]], Backend]

START_LIMIT_S = 60.0

_READY_POLL_S = 0.02
_WATCHERS = ("sentinel", PROXY)  # they start last, or they would think the others down
_LARGEST_CLOCK_STEP_NS = 20 * NS_PER_MS


class RealWorld:
    _backend: Backend
    _elections: Elections
    _nemesis: Nemesis

    def __init__(
        self,
        new_backend: BackendMaker,
        software: Mapping[str, Software],
        seed: int,
        latency_us: int,
        observer: Observer,
    ) -> None:
        self._new_backend = new_backend
        self._software = software
        self._observer = observer
        self._scheduler = RealScheduler()
        # Loopback and the relays take about the usual latency already.
        self._network = RealNetwork(self._scheduler, seed, max(0, latency_us - USUAL_LATENCY_US))
        self._loop = self._network.add_host("main")
        self._workspace = Workspace()
        self._machines: dict[str, RealMachine] = {}
        self._roles = Roles(())
        self._began_ns: int | None = None
        self._on_exit = ExitStack()

    @property
    def restart_proxy(self) -> RestartProxy | None:
        proxy = self._software.get(PROXY)
        return self._restart_proxy if proxy and proxy.reshards_by_restart else None

    @property
    def is_restarting(self) -> bool:
        return any(machine.is_starting for machine in self._machines.values())

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        task: asyncio.Task[T] = self._loop.create_task(main)
        task.add_done_callback(lambda _: self._scheduler.stop())
        wall_clock_ns = _wall_clock_at_boot_ns()
        with ExitStack() as on_exit:
            on_exit.callback(asyncio._set_running_loop, asyncio._get_running_loop())
            asyncio._set_running_loop(None)  # so that a coroutine may call this, as in `sim`
            on_exit.callback(self._workspace.close)
            on_exit.push(self._on_exit)
            on_exit.callback(self._scheduler.close)
            on_exit.callback(self._network.close)
            on_exit.callback(self._network.end_hosts)
            self._scheduler.run()
            result = task.result()
            for name, machine in self._machines.items():
                machine.check_alive()
                self._observer.node_logged(name, self._backend.log(name))
        if abs(_wall_clock_at_boot_ns() - wall_clock_ns) > _LARGEST_CLOCK_STEP_NS:
            raise Disturbed("this machine's clock was set, or it slept, while keys were expiring")
        return result

    def now_ns(self) -> int:
        return 0 if self._began_ns is None else self._scheduler.now_ns - self._began_ns

    async def start(self, system: System, faults: Collection[str] = ()) -> dict[str, Address]:
        addresses = await self._start_nodes(system, faults)
        self._began_ns = self._scheduler.now_ns
        for leader in self._roles.leaders:
            self._observer.elected(leader)
        return addresses

    def add_client(self, name: str) -> RealHost:
        loop = self._network.add_host(name)
        return RealHost(loop, self._scheduler, self._network.seed, self._workspace)

    def inject(self, fault: Fault, step: int | None = None) -> None:
        self._nemesis.inject(fault, step)

    async def heal(self) -> None:
        """Checkers count leases from here, so bytes must have been acted on, and not just sent."""
        await self._nemesis.heal()
        with suppress(TimeoutError):  # the final read will show a node that hangs
            async with asyncio.timeout(START_LIMIT_S):
                await outside(self._catch_up())

    async def _start_nodes(self, system: System, faults: Collection[str]) -> dict[str, Address]:
        self._add_nemesis(system)
        try:
            async with asyncio.timeout(START_LIMIT_S):
                addresses = await outside(self._launch(system, faults))
                if system.running(CLUSTER) and not self._software[CLUSTER].starts_formed:
                    await form_cluster(system, addresses)
                await outside(self._until_ready())
        except TimeoutError:
            raise WorldError(self._why_not_ready(system, f"after {START_LIMIT_S:g} s")) from None
        except ReshardError as error:  # on a busy machine, nodes take each other for dead
            raise Disturbed(self._why_not_ready(system, f"({error})")) from None
        except OSError as error:
            raise Disturbed(f"cannot start {system.description}: {error}") from None
        return addresses

    def _add_nemesis(self, system: System) -> None:
        self._roles = Roles(system.elected_roles)
        self._nemesis = Nemesis(self._network, self._machines, self._roles, self._observer)
        self._elections = Elections(system, self._roles, self._tell_of_election)

    def _start_machine(self, program: Program) -> None:
        name = program.plan.node.name
        on_claim = self._elections.hear if name in self._elections.reporters else None
        self._machines[name] = RealMachine(
            program, self._backend, self._network, on_claim=on_claim, on_death=self._tell_of_death
        )
        self._machines[name].start()

    async def _launch(self, system: System, faults: Collection[str]) -> dict[str, Address]:
        self._backend = backend = self._new_backend(self._workspace, faults)
        self._on_exit.callback(backend.close)
        counts = (self._software[node.program].port_count for node in system.nodes)
        reserved = await asyncio.gather(*map(backend.reserve, system.names, counts))
        ports = dict(zip(system.names, reserved, strict=True))
        self._network.nodes_at = {port.public: name for name in ports for port in ports[name]}
        for watchers in (False, True):
            for node in (each for each in system.nodes if (each.program in _WATCHERS) == watchers):
                self._start_machine(self._software[node.program].program(Plan(node, system, ports)))
            for machine in self._machines.values():
                await machine.until_up()
            if not watchers and not system.running(CLUSTER):
                await self._until_each_is_ready()
        return {name: ports[name][0].public for name in ports}

    async def _until_ready(self) -> None:
        await self._until_each_is_ready()
        while not self._roles.all_filled:
            await asyncio.sleep(_READY_POLL_S)
        one_of_each = {each.program.plan.node.program: each for each in self._machines.values()}
        with suppress(NotYet):
            names = [await machine.program.identify() for machine in one_of_each.values()]
            self._observer.identified(" and ".join(dict.fromkeys(filter(None, names))))

    async def _until_each_is_ready(self) -> None:
        for machine in self._machines.values():
            while True:
                with suppress(NotYet):
                    if await machine.program.is_ready():
                        break
                await asyncio.sleep(_READY_POLL_S)

    def _why_not_ready(self, system: System, detail: str) -> str:
        said = (f"{name}: {machine.last_output()}" for name, machine in self._machines.items())
        return f"{system.description} was not ready {detail}. Last output: {'; '.join(said)}"

    def _tell_of_death(self, node: str, ending: str) -> None:
        """Before the story begins it is no finding: the program would not run as it was told."""
        if self._began_ns is not None:
            self._observer.node_died(node, ending)
            return
        machine = self._machines[node]
        program, *options = machine.program.launch().command
        hint = " (it must stay in the foreground)" if ending == "exit status 0" else ""
        raise WorldError(
            f"{program} could not be {node!r} in {machine.program.plan.system.description}: given "
            f"`{shlex.join(options)}`, it ended with {ending}{hint}. "
            f"Its last output: {machine.last_output()}"
        )

    def _tell_of_election(self, node: str) -> None:
        if self._began_ns is not None:
            self._observer.elected(node)

    async def _catch_up(self) -> None:
        for machine in self._machines.values():
            await machine.until_up()
        for machine in reversed(self._machines.values()):  # a proxy, and then what is behind it
            await self._network.until_forwarded()
            await machine.catch_up()

    async def _restart_proxy(self, shards: Sequence[str]) -> None:
        machine = self._machines[PROXY]
        plan = machine.program.plan
        listed = (replace(each, spare=each.name not in shards) for each in plan.system.shards)
        machine.program.plan = replace(plan, system=replace(plan.system, shards=tuple(listed)))
        machine.crash()
        machine.start()
        await outside(machine.until_up())


def _wall_clock_at_boot_ns() -> int:
    """The best of a few readings, as this thread can be held up between the two clocks."""
    return max(time.time_ns() - time.monotonic_ns() for _ in range(5))
