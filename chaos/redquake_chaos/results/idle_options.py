"""Finds --server and --proxy options that a scenario never uses, so a pass cannot mislead."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from redquake_core.errors import UsageError
from redquake_worlds.options import WorldOptions
from redquake_worlds.systems import System
from redquake_worlds.systems.sharded import CLUSTER, PROXY

_NODES_IT_RUNS = {"server": {"server", CLUSTER}, "proxy": {PROXY}}


def notes_on_idle_options(options: WorldOptions, system: System) -> Iterator[str]:
    for name in _idle_options(options, [system]):
        yield f"--{name} {options.given[name]} was not tested: this scenario has no such node."


def refuse_options_idle_in_all(options: WorldOptions, systems: Sequence[System]) -> None:
    if idle := _idle_options(options, systems):
        name = idle[0]
        raise UsageError(
            f"--{name} {options.given[name]} would not be tested, as no chosen scenario runs a "
            f"{name}; choose one that does (see --list), or leave --{name} out"
        )


def without_idle_options(options: WorldOptions, system: System) -> WorldOptions:
    """For a command that searches this system alone, which would refuse them."""
    idle = _idle_options(options, [system])
    return replace(
        options,
        server=None if "server" in idle else options.server,
        proxy=None if "proxy" in idle else options.proxy,
    )


def _idle_options(options: WorldOptions, systems: Sequence[System]) -> list[str]:
    programs = {node.program for system in systems for node in system.nodes}
    return [
        name
        for name, nodes in _NODES_IT_RUNS.items()
        if name in options.given and programs.isdisjoint(nodes)
    ]
