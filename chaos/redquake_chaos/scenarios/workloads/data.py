"""What the workloads on shared data have in common."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.workloads import Holding
from redquake_core.history import Event


class HoldsNothing:
    def holdings(self, history: Sequence[Event]) -> Iterable[Holding]:
        return ()


def values_of_its_own(env: Env) -> Iterator[int]:
    """No other client writes these, so a checker can tell whose write a read saw."""
    return itertools.count(env.client + 1, env.settings.clients + 1)
