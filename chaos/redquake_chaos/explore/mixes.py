"""Gives a story its own mix of operations, as in Groce and others' swarm testing.

An even mix keeps the system near one state: a queue is seldom empty, a lock is soon released, and
a key that moves is seldom the one in use.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from msgspec.structs import replace

from redquake_chaos.execute.schedule import Timed, open_burst, timed, with_gaps
from redquake_chaos.scenarios.scenario import Scenario
from redquake_core.steps import Burst, Reshard, Step

_IS_EVEN = (True, False, False)
_WEIGHTS = (0, 1, 1, 1, 4)


@dataclass(frozen=True)
class Mix:
    scenario: Scenario
    operations: tuple[str, ...]  # each as often as it is likely
    key: str | None = None  # the only one that is used and moved

    def applied_to(self, steps: Sequence[Step]) -> tuple[Step, ...]:
        """A burst draws on all operations evenly, so those of another mix are written out."""
        if self.operations == self.scenario.workload.operations:
            return tuple(steps)
        mixed: list[Timed] = []
        for at_ms, step in timed(steps):
            if isinstance(step, Burst):
                mixed += open_burst(at_ms, step, self.scenario.clients, self.operations)
            elif isinstance(step, Reshard) and step.keys and self.key is not None:
                mixed.append((at_ms, replace(step, keys=(self.key,))))
            else:
                mixed.append((at_ms, step))
        return with_gaps(mixed)


def draw_mix(random: Random, scenario: Scenario) -> Mix:
    operations = scenario.workload.operations
    if len(set(operations)) == 1 or random.choice(_IS_EVEN):
        return Mix(scenario, operations)
    # Where shards fail over, most faults would strike one that does not have the key.
    policy = None if scenario.system.elected_roles else scenario.reshard_policy
    key = random.choice(policy.keys) if policy else None
    if not (on_the_key := tuple(each for each in operations if key in each.split())):
        key = None
    operations = on_the_key or operations
    weights = {each: random.choice(_WEIGHTS) for each in dict.fromkeys(operations)}
    if sum(map(bool, weights.values())) < 2:  # one alone would seldom test the claim
        weights = {each: weight or 1 for each, weight in weights.items()}
    menu = tuple(each for each in operations for _ in range(weights[each]))
    return Mix(scenario, menu, key)
