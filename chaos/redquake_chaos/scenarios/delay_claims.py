"""What scenarios over delay queues claim."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from redquake_chaos.scenarios.claims import delivered
from redquake_chaos.scenarios.scenario import Claim
from redquake_checkers.checking import check
from redquake_checkers.delivery.promises import Promise
from redquake_checkers.invariants.rate import SLACK_MS
from redquake_checkers.judgement import Judgement
from redquake_checkers.orders import check_orders
from redquake_core.history import NS_PER_MS, Event, spoken_time


def on_time(
    promise: Promise, bound_ms: int, ordered: bool = False, slack_ms: float = SLACK_MS
) -> Claim:
    order = ", in order among those with its delay" if ordered else ""
    return Claim(
        f"{delivered(promise).text}{order}, never early, and at most "
        f"{spoken_time(bound_ms * NS_PER_MS)} late once faults are over",
        partial(
            _check_delays, promise=promise, bound_ms=bound_ms, ordered=ordered, slack_ms=slack_ms
        ),
    )


def one_outcome_each(bound_ms: int) -> Claim:
    return Claim(
        "each order is either paid or closed, once", partial(check_orders, bound_ms=bound_ms)
    )


def _check_delays(history: Sequence[Event], **terms: Any) -> Judgement:
    return check([each for each in history if each.f not in ("pay", "read")], "delay", **terms)
