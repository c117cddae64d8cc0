"""`delay_scenario`: clients that send and receive through a user's own delay queue."""

import dataclasses
from collections.abc import Iterable
from functools import partial
from typing import Any, Unpack

from redquake_chaos.actors.python.code import UserCode
from redquake_chaos.scenarios.claims import on_time
from redquake_chaos.scenarios.user.checks import checked_ms
from redquake_chaos.scenarios.user.defining import Factory, Options, name_of_function, own_scenario
from redquake_chaos.scenarios.user.queues import ActorConsumer, QueueAdapter
from redquake_chaos.scenarios.user.sources import OwnScenario
from redquake_chaos.scenarios.workloads.delays import BOUND_MS, DelayWorkload
from redquake_checkers.checking import settle_terms
from redquake_checkers.delays.schedule import Schedule, next_match_s
from redquake_checkers.delivery.promises import Promise
from redquake_checkers.invariants.rate import SLACK_MS
from redquake_core.errors import UsageError

_LONGEST_S = 366 * 86_400
_BOUNDS_S = (0.1, 3600)
_MAX_DELAYS = 30
_REPEAT = 2
_LONGEST_REAL_WAIT_MS = 10_000


def delay_scenario(
    make_queue: Factory,
    *,
    delays_s: Iterable[float] = (0.1, 1, 3, 600, 7200),
    period_s: float | None = None,
    cron: str | None = None,
    bound_s: float = BOUND_MS / 1000,
    promise: Promise = "at-least-once",
    ordered: bool = False,
    slack_ms: float = SLACK_MS,
    **options: Unpack[Options],
) -> OwnScenario:
    """Claim that a delay queue delivers as promised, never early, and at most `bound_s` late.

    `make_queue(env)` gives each client's end of it: anything with `send(message, delay_s)` and
    `receive()`, and perhaps `ack(message)`, plain or async. `receive` gives None if nothing is due.
    Given `period_s` or `cron`, some sends pass that on as a keyword, with `repeat`.
    """
    if "lease_s" in options:
        raise UsageError("a delay scenario has no option lease_s=; allow for a lease in bound_s=")
    bound_ms = checked_ms("bound_s", bound_s, *_BOUNDS_S)
    terms = {"promise": promise, "bound_ms": bound_ms, "ordered": ordered, "slack_ms": slack_ms}
    settle_terms("delay", terms)
    schedules = _schedules(delays_s, period_s, cron)

    def workload(code: UserCode) -> DelayWorkload:
        return DelayWorkload(
            partial(_ActorQueue, dataclasses.replace(code, adapter=_Queue)),
            f"the delay queue from {name_of_function(make_queue)}",
            schedules,
            bound_ms,
            _LONGEST_REAL_WAIT_MS,
        )

    claim = on_time(promise, bound_ms, ordered, slack_ms)
    return own_scenario(make_queue, workload, claim, **options)


def _schedules(
    delays_s: Iterable[float], period_s: float | None, cron: str | None
) -> tuple[Schedule, ...]:
    if not isinstance(delays_s, Iterable):
        raise UsageError(f"delays_s takes a list of delays in seconds, not {delays_s!r}")
    schedules = [Schedule(checked_ms("a delay", each, 0, _LONGEST_S)) for each in delays_s]
    if not 1 <= len(schedules) <= _MAX_DELAYS:
        raise UsageError(f"delays_s takes from 1 to {_MAX_DELAYS} delays, not {len(schedules)}")
    if period_s is not None:
        period_ms = checked_ms("period_s", period_s, 0.001, _LONGEST_S)
        schedules.append(Schedule(schedules[0].delay_ms, period_ms, _REPEAT))
    if cron is not None:
        try:
            next_match_s(str(cron), 0)
        except ValueError as error:
            raise UsageError(f"the cron line {cron!r} cannot be used: {error}") from None
        schedules.append(Schedule(cron=cron, repeat=_REPEAT))
    return tuple(schedules)


class _Queue(QueueAdapter):
    rule = "receive must give a message, a (message, turn) pair or None"

    def message_and_turn(self, got: Any) -> tuple[object, int | None]:
        message, turn = got if isinstance(got, tuple) and len(got) == 2 else (got, None)
        if turn is not None and (type(turn) is not int or turn < 1):
            raise UsageError(f"{self.rule}; a turn is a whole number, from 1, not {turn!r:.80}")
        return message, turn


class _ActorQueue(ActorConsumer):
    async def send(self, message: int, schedule: Schedule) -> None:
        recurring: dict[str, object] = {}
        if schedule.recurs:
            recurring = (
                {"cron": schedule.cron}
                if schedule.cron
                else {"period_s": _seconds(schedule.period_ms)}
            )
            recurring["repeat"] = schedule.repeat
        await self.call("send", message, _seconds(schedule.delay_ms), **recurring)


def _seconds(time_ms: int) -> float:
    """A whole number where it can be, for code that passes it to EXPIRE."""
    return time_ms / 1000 if time_ms % 1000 else time_ms // 1000
