"""Runs stories on a user's own stack, where each takes a new copy of it."""

from dataclasses import replace
from functools import cached_property

from redquake_chaos.execute.executor import Executor
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.real_time import RealTimeExecutor
from redquake_chaos.execute.setup import Run, Setup
from redquake_chaos.execute.virtual_time import VirtualTimeExecutor
from redquake_core.history import NO_PROGRESS, NODE_DIED
from redquake_worlds.sim.world import SIM
from redquake_worlds.systems.redis import SINGLE_ALWAYS
from redquake_worlds.systems.sharded import CLUSTER

_MOST_COPIES = 4


class StackExecutor(RealTimeExecutor):
    @cached_property
    def width(self) -> int:
        stack = self.setup.world.stack
        return 1 if stack and stack.runs_alone else min(self.pool.jobs, _MOST_COPIES)

    @cached_property
    def simulation(self) -> Executor | None:
        """One sound server, by the name of one of the stack's, shows what clients get wrong."""
        scenario, real = self.setup.scenario, self.setup.world
        system = scenario.system
        names = [system.entry, *system.running("server"), *system.running(CLUSTER), *system.names]
        node = replace(SINGLE_ALWAYS.nodes[0], name=next(filter(None, names)))
        alone = replace(scenario, system=replace(SINGLE_ALWAYS, nodes=(node,)))
        if sum(each.program == "server" and not each.follows for each in system.nodes) > 1:
            return None  # its clients may want several
        setup = Setup(alone, replace(SIM, faults=real.faults))
        # In this process, as another would load a user's scenario from its file, with its system.
        return None if setup.obstacle else VirtualTimeExecutor(setup, ProcessPool(jobs=1))

    def is_chance(self, run: Run, anomaly: str) -> bool:
        """A busy machine can also keep a stack from recovering in time, or kill a container."""
        if anomaly in (NO_PROGRESS, NODE_DIED):
            return not self.run(run.story).shows(anomaly)
        return super().is_chance(run, anomaly)
