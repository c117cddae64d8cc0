"""What the workloads on shared data have in common."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from redquake_chaos.env import Env
from redquake_chaos.workloads import Tenure
from redquake_core.history import Event


class HoldsNothing:
    def tenures(self, history: Sequence[Event]) -> Iterable[Tenure]:
        return ()


def values_of_its_own(env: Env) -> Iterator[int]:
    """No other client writes these, so a checker can tell whose write a read saw."""
    return itertools.count(env.client + 1, env.settings.clients + 1)
