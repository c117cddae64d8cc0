"""A scenario as it runs on a user's own stack."""

from dataclasses import replace

from redquake_chaos.scenarios.scenario import Scenario
from redquake_worlds.systems import System

_OF_ANY_STACK = ("crash", "pause", "partition")


def on_a_stack(scenario: Scenario, system: System) -> Scenario:
    """Its workload and its claim stay. What it was known for says nothing of this system."""
    return replace(
        scenario,
        system=system,
        other_sizes=(),
        faults=tuple(dict.fromkeys((*scenario.faults, *_OF_ANY_STACK))),
        breaks=None,
        reshard_policy=None,
    )
