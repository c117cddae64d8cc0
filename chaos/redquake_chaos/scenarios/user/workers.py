"""`worker_scenario`: producers enqueue jobs, and a framework's own workers do them."""

import asyncio
import atexit
import dataclasses
import inspect
import sys
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Unpack

from redquake_chaos.actors.choosing import actor_for
from redquake_chaos.actors.program.command import Program
from redquake_chaos.actors.python.client_env import ClientEnv
from redquake_chaos.actors.python.code import UserCode, then
from redquake_chaos.actors.python.errors import traceback_of
from redquake_chaos.scenarios.scenario import Claim, Workers
from redquake_chaos.scenarios.user.checks import checked_count, checked_ms
from redquake_chaos.scenarios.user.defining import Factory, Options, name_of_function, own_scenario
from redquake_chaos.scenarios.user.sources import OwnScenario
from redquake_chaos.scenarios.workloads.jobs import JobWorkload
from redquake_checkers.checking import settle_terms
from redquake_checkers.delivery.promises import Promise
from redquake_checkers.jobs import check_jobs
from redquake_core.errors import UsageError

Enqueue = Callable[[ClientEnv, int], Any]

_MAX_WORKERS = 10
_LONGEST_S = 3600
_LINGER_MS = 10_000


def worker_scenario(
    enqueue: Enqueue,
    work: Factory,
    *,
    workers: int = 2,
    promise: Promise = "at-least-once",
    recovers_within_s: float = 60,
    delay_s: float = 0,
    lease_s: float | None = None,
    **options: Unpack[Options],
) -> OwnScenario:
    """Claim that each job is done as promised.

    `enqueue(env, job)` returns once the job, a number, is accepted. `work(env)` is a worker's loop,
    and a job calls `redquake.record("done", job)`. A job is lost if it is not done after
    `recovers_within_s` of calm. `delay_s` is the longest that `enqueue` puts a job off, and
    `lease_s` a timeout of the workers' that faults should outlast.
    """
    settle_terms("delivery", {"promise": promise})
    _check_takes("enqueue", enqueue, "env", "job")
    _check_takes("work", work, "env")
    checked_count("workers", workers, _MAX_WORKERS)
    recovers_within_ms = checked_ms("recovers_within_s", recovers_within_s, 1, _LONGEST_S)
    delay_ms = checked_ms("delay_s", delay_s, 0, _LONGEST_S)

    def workload(code: UserCode) -> JobWorkload:
        factory = enqueue if isinstance(enqueue, Program) else partial(_Producer, enqueue)
        producer = dataclasses.replace(code, factory=factory)
        description = f"jobs from {name_of_function(enqueue)}, done by {name_of_function(work)}"
        actor = partial(actor_for, producer)
        return JobWorkload(actor, description, promise, recovers_within_ms, delay_ms)

    worker = partial(
        actor_for, UserCode(work if isinstance(work, Program) else partial(_Worker, work))
    )
    text = f"each job is done {promise.replace('-', ' ')}"
    options.setdefault("clients", 1)
    scenario = own_scenario(
        work,
        workload,
        Claim(text, partial(check_jobs, promise=promise)),
        lease_s=lease_s,
        workers=Workers(workers, worker, delay_ms + min(recovers_within_ms, _LINGER_MS)),
        **options,
    )
    runs_programs = scenario.runs_programs or isinstance(enqueue, Program)
    return dataclasses.replace(scenario, runs_programs=runs_programs)


def _check_takes(name: str, function: Callable[..., object], *parameters: str) -> None:
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError as error:
        wanted = f"{name} must be a function {name}({', '.join(parameters)})"
        raise UsageError(f"{wanted}: {error}") from None


class _Producer:
    def __init__(self, enqueue: Enqueue, env: ClientEnv) -> None:
        self._enqueue = partial(enqueue, env)

    def enqueue(self, job: int) -> Any:
        return then(self._enqueue(job), lambda result: None)


class _Worker:
    """Runs `work` as Python would run a program."""

    def __init__(self, work: Factory, env: ClientEnv) -> None:
        self._work = partial(work, env)

    def work(self) -> None:
        try:
            if inspect.isawaitable(result := self._work()):
                asyncio.run(_awaited(result))
        except SystemExit as ending:
            if ending.code:
                raise
        except Exception as error:
            print(traceback_of(error), end="", file=sys.stderr)  # now, as its threads may go on
            raise
        finally:
            # These stop idle thread pools, and wait for threads and children that have jobs.
            threading._shutdown()  # type: ignore[attr-defined]
            atexit._run_exitfuncs()


async def _awaited(result: Awaitable[object]) -> None:
    await result
