"""What scenarios claim, each with the checker that judges it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from redquake_chaos.scenarios.recipes.transfers import ACCOUNTS, OPENING_BALANCE
from redquake_chaos.scenarios.scenario import Claim
from redquake_checkers.checking import check
from redquake_checkers.delivery.promises import Promise
from redquake_checkers.increments import check_increments
from redquake_checkers.invariants.rate import SLACK_MS
from redquake_checkers.judgement import Judgement
from redquake_checkers.locks import check_locks
from redquake_checkers.orders import check_orders
from redquake_checkers.stalls import check_stalls
from redquake_core.history import NS_PER_MS, Event, spoken_time
from redquake_core.text import counted


def _check_bank(history: Sequence[Event]) -> Judgement:
    banking = [event for event in history if event.f in ("read", "transfer")]
    return check(banking, "bank", initial=OPENING_BALANCE * len(ACCOUNTS))


def _check_rate(history: Sequence[Event], **terms: Any) -> Judgement:
    judgement = check(history, "rate", **terms)
    if judgement.verdict == "valid" and judgement.reason:
        return Judgement.unknown("no request was refused, so the limit was never reached")
    return judgement


def _check_all(claims: Sequence[Claim], history: Sequence[Event]) -> Judgement:
    judgements = [claim.check(history) for claim in claims]
    if findings := [finding for each in judgements for finding in each.findings]:
        return Judgement.of(findings)
    return next((each for each in judgements if each.verdict == "unknown"), judgements[0])


def all_of(claims: Sequence[Claim]) -> Claim:
    """A story counts as one that held only if it put each of them to the test."""
    return Claim("; ".join(claim.text for claim in claims), partial(_check_all, claims))


def delivered(promise: Promise, ordered: bool = False) -> Claim:
    return Claim(
        f"each message is delivered {promise.replace('-', ' ')}{', in order' if ordered else ''}",
        partial(check, model="delivery", promise=promise, ordered=ordered),
    )


def never_oversold(stock: int) -> Claim:
    return Claim(
        f"at most {counted(stock, 'unit')} sold, and every unit is either sold or left",
        partial(check, model="stock", stock=stock),
    )


def within_limit(burst: int, rate: float, slack_ms: float = SLACK_MS) -> Claim:
    return Claim(
        f"in no window do more requests pass than {burst:,}, and {rate:,g} more each second",
        partial(_check_rate, burst=burst, rate=rate, slack_ms=slack_ms),
    )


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


A_SOUND_LOCK = Claim("one holder at a time, and the lock is always freed", check_locks)
NO_STALLS = Claim(
    "with short delays only, no half lease passes in which all attempts fail and nobody holds",
    check_stalls,
)
NO_LOST_UPDATE = Claim("every increment that succeeds counts", check_increments)
LINEARIZABLE_REGISTER = Claim(
    "linearizable: a read sees every write that finished before it began",
    partial(check, model="cas-register", independent=False),
)
STRICT_SERIALIZABLE = Claim(
    "strict serializable: transactions take effect one at a time, each while it runs",
    partial(check, model="list-append"),
)
MOST_URGENT_FIRST = Claim(
    "linearizable: a dequeue takes the most urgent item there is, and no item is taken twice",
    partial(check, model="priority-queue", independent=False),
)
MONEY_IS_KEPT = Claim("the total never changes, and no balance is below zero", _check_bank)
