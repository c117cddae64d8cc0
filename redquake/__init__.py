"""Conformance and chaos testing for everything that speaks the Redis protocol.

Each name is imported when it is first used, so that importing redquake costs nothing.

PYTEST_DONT_REWRITE, or pytest warns of a plugin that was imported before it started.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from redquake.conforming import conform
    from redquake.locks import AsyncLockClient, LockClient
    from redquake.verifying import verify
    from redquake_chaos.actors.client import Refused
    from redquake_chaos.actors.program.command import program
    from redquake_chaos.actors.python.client_env import ClientEnv
    from redquake_chaos.actors.python.link import record
    from redquake_chaos.scenarios.user.caches import cache_scenario
    from redquake_chaos.scenarios.user.delays import delay_scenario
    from redquake_chaos.scenarios.user.general import scenario
    from redquake_chaos.scenarios.user.locks import lock_scenario
    from redquake_chaos.scenarios.user.own_server import server
    from redquake_chaos.scenarios.user.queues import queue_scenario
    from redquake_chaos.scenarios.user.quotas import rate_limit_scenario, sale_scenario
    from redquake_chaos.scenarios.user.semaphores import semaphore_scenario
    from redquake_chaos.scenarios.user.workers import worker_scenario
    from redquake_checkers.checking import check
    from redquake_checkers.judgement import Judgement
    from redquake_checkers.linearizability.custom import Call, Model
    from redquake_conformance.generate.strategies import commands
    from redquake_conformance.stateful import ConformanceMachine
    from redquake_core.check import CheckFinding
    from redquake_core.errors import UsageError
    from redquake_core.history import Event

__all__ = [
    "AsyncLockClient",
    "Call",
    "CheckFinding",
    "ClientEnv",
    "ConformanceMachine",
    "Event",
    "Judgement",
    "LockClient",
    "Model",
    "Refused",
    "UsageError",
    "cache_scenario",
    "check",
    "commands",
    "conform",
    "delay_scenario",
    "lock_scenario",
    "program",
    "queue_scenario",
    "rate_limit_scenario",
    "record",
    "sale_scenario",
    "scenario",
    "semaphore_scenario",
    "server",
    "verify",
    "worker_scenario",
]

_HOMES = {
    "AsyncLockClient": "redquake.locks",
    "Call": "redquake_checkers.linearizability.custom",
    "CheckFinding": "redquake_core.check",
    "ClientEnv": "redquake_chaos.actors.python.client_env",
    "ConformanceMachine": "redquake_conformance.stateful",
    "Event": "redquake_core.history",
    "Judgement": "redquake_checkers.judgement",
    "LockClient": "redquake.locks",
    "Model": "redquake_checkers.linearizability.custom",
    "Refused": "redquake_chaos.actors.client",
    "UsageError": "redquake_core.errors",
    "cache_scenario": "redquake_chaos.scenarios.user.caches",
    "check": "redquake_checkers.checking",
    "commands": "redquake_conformance.generate.strategies",
    "conform": "redquake.conforming",
    "delay_scenario": "redquake_chaos.scenarios.user.delays",
    "lock_scenario": "redquake_chaos.scenarios.user.locks",
    "program": "redquake_chaos.actors.program.command",
    "queue_scenario": "redquake_chaos.scenarios.user.queues",
    "rate_limit_scenario": "redquake_chaos.scenarios.user.quotas",
    "record": "redquake_chaos.actors.python.link",
    "sale_scenario": "redquake_chaos.scenarios.user.quotas",
    "scenario": "redquake_chaos.scenarios.user.general",
    "semaphore_scenario": "redquake_chaos.scenarios.user.semaphores",
    "server": "redquake_chaos.scenarios.user.own_server",
    "verify": "redquake.verifying",
    "worker_scenario": "redquake_chaos.scenarios.user.workers",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'redquake' has no attribute {name!r}")
    if _HOMES[name].startswith(
        ("redquake.conforming", "redquake.verifying", "redquake_chaos", "redquake_conformance")
    ):
        importlib.import_module("redquake.platforms").check_platform()
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
