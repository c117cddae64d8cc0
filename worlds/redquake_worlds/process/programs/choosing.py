"""Which program a real world runs for each kind of node."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import msgspec

from redquake_worlds.process.backend import Launch
from redquake_worlds.process.programs import Plan, Software, twemproxy
from redquake_worlds.process.programs.redis import RedisSentinel, RedisServer
from redquake_worlds.process.programs.resp import RespProgram
from redquake_worlds.sim.programs import PROGRAMS
from redquake_worlds.systems import System
from redquake_worlds.systems.sharded import CLUSTER, PROXY

PLAN_FILE = "plan.json"

_WEIGHT_A_CORE = 14
_MAIN = "redquake_worlds.process.bundled_node"


class Bundled(RespProgram):
    def __init__(self, python: str, plan: Plan) -> None:
        super().__init__(plan)
        self._python = python

    def launch(self) -> Launch:
        plan = msgspec.json.encode(self.plan).decode()
        return Launch([self._python, "-m", _MAIN, PLAN_FILE], {PLAN_FILE: plan}, is_bundled=True)


@dataclass(frozen=True)
class Choice:
    software: Mapping[str, Software]  # by a node's `program`

    def cannot_run(self, system: System) -> str | None:
        for node in system.nodes:
            if node.program not in self.software:
                return f"this world cannot run {system.description}"
            if reason := self.software[node.program].cannot_run(system):
                return reason
        return None

    def runs_a_core(self, system: System) -> int:
        weight = sum(self.software[node.program].weight for node in system.nodes)
        return max(1, _WEIGHT_A_CORE // max(1, weight))


def choose_software(
    server: str | None, proxy: str | None, python: str = sys.executable
) -> dict[str, Software]:
    """Where the user names no executable, it is the bundled node."""
    bundled = partial(Bundled, python)
    software = dict.fromkeys(PROGRAMS, Software(bundled, weight=2))
    software[CLUSTER] = Software(bundled, port_count=2, weight=2, starts_formed=True)
    if server is not None:
        software["server"] = Software(partial(RedisServer, server))
        software["sentinel"] = Software(partial(RedisSentinel, server))
        software[CLUSTER] = Software(partial(RedisServer, server), port_count=2)
    if proxy is not None:
        software[PROXY] = Software(
            partial(twemproxy.Twemproxy, proxy),
            port_count=2,
            cannot_run=twemproxy.cannot_run,
            reshards_by_restart=True,
        )
    return software
