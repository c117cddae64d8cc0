"""Chooses the executor for a world."""

from redquake_chaos.execute.executor import Executor
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.real_time import RealTimeExecutor
from redquake_chaos.execute.setup import Setup
from redquake_chaos.execute.stack import StackExecutor
from redquake_chaos.execute.virtual_time import VirtualTimeExecutor


def executor_for(setup: Setup, pool: ProcessPool) -> Executor:
    if setup.world.stack:
        return StackExecutor(setup, pool)
    kind = RealTimeExecutor if setup.world.real_time else VirtualTimeExecutor
    return kind(setup, pool)
