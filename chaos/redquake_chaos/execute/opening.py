from collections.abc import Iterator
from contextlib import contextmanager

from redquake_chaos.execute.executor import Executor
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.real_time import RealTimeExecutor
from redquake_chaos.execute.setup import Setup
from redquake_chaos.execute.virtual_time import VirtualTimeExecutor


@contextmanager
def open_executor(setup: Setup, pool: ProcessPool) -> Iterator[Executor]:
    kind = RealTimeExecutor if setup.world.real_time else VirtualTimeExecutor
    with setup.prepared() as prepared:
        yield kind(prepared, pool)
