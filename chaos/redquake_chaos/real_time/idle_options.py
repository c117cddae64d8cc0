"""A pass must not seem to vouch for a program that took no part in it."""

from collections.abc import Iterator

from redquake_worlds.options import WorldOptions
from redquake_worlds.systems import System
from redquake_worlds.systems.sharded import CLUSTER, PROXY

_NODES_IT_RUNS = {"server": {"server", CLUSTER}, "proxy": {PROXY}}


def notes_on_idle_options(options: WorldOptions, system: System) -> Iterator[str]:
    programs = {node.program for node in system.nodes}
    for name, nodes in _NODES_IT_RUNS.items():
        if name in options.given and programs.isdisjoint(nodes):
            yield f"--{name} {options.given[name]} was not tested: this scenario has no such node."
