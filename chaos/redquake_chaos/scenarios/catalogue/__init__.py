"""The scenarios that come with redquake, a family to a file."""

import difflib
from collections.abc import Sequence

from redquake_chaos.scenarios.catalogue import (
    data,
    delays,
    durability,
    libraries,
    lock_service,
    locks,
    queues,
    quotas,
    redlock,
    sharding,
    zookeeper,
)
from redquake_chaos.scenarios.scenario import Scenario
from redquake_chaos.scenarios.user.sources import is_in_a_file, scenarios_at
from redquake_core.errors import UsageError

CATALOGUE = (
    *locks.SCENARIOS,
    *durability.SCENARIOS,
    *redlock.SCENARIOS,
    *lock_service.SCENARIOS,
    *zookeeper.SCENARIOS,
    *data.SCENARIOS,
    *libraries.SCENARIOS,
    *sharding.SCENARIOS,
    *queues.SCENARIOS,
    *delays.SCENARIOS,
    *quotas.SCENARIOS,
)


def scenarios_named(name: str) -> Sequence[Scenario]:
    """One of the catalogue's, or those of a user's `FILE.py` or `FILE.py::NAME`, which is run."""
    return scenarios_at(name) if is_in_a_file(name) else [scenario_named(name)]


def scenario_named(name: str) -> Scenario:
    by_name = {scenario.name: scenario for scenario in CATALOGUE}
    if name not in by_name:
        close = difflib.get_close_matches(name[:100], by_name, n=1)
        hint = f"did you mean {close[0]}?" if close else "`redquake chaos --list` names them all"
        raise UsageError(f"there is no scenario called {name!r}; {hint}")
    return by_name[name]
