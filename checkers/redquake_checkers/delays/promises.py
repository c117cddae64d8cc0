"""`delay`: each turn of a message comes as promised, never before it is due, and not long after."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from redquake_checkers.checker import Checker, Settings, Shape, Term
from redquake_checkers.delays.faults import calm_stretches
from redquake_checkers.delays.schedule import MAX_MS
from redquake_checkers.delays.timing import Clock, early, late, out_until_ns, too_often
from redquake_checkers.delays.turns import Planner, Turn
from redquake_checkers.delays.waiting import Stopwatch
from redquake_checkers.delivery import promises
from redquake_checkers.delivery.counting import duplicate, lost, never_sent
from redquake_checkers.delivery.messages import NOT_JUDGED, QUERIES, SHAPES, Mail, follow_messages
from redquake_checkers.delivery.order import out_of_order
from redquake_checkers.invariants.rate import SLACK_MS
from redquake_checkers.judgement import Judgement
from redquake_checkers.operations import NEVER, Operation, check_times
from redquake_checkers.values import is_number
from redquake_core.check import CheckFinding
from redquake_core.history import NS_PER_MS
from redquake_core.text import counted

METHOD = "turn by turn"

_SCHEDULED = Shape(
    lambda value: (
        type(value) is dict
        and value.get("id") is not None
        and ("delay_ms" in value or "cron" in value)
    ),
    "a map with an id, and a delay_ms or a cron",
)


class _Trial:
    def __init__(self, operations: list[Operation], settings: Settings) -> None:
        terms, self.limits = settings.terms, settings.limits
        self.ordered = terms["ordered"]
        self.bound_ns = round(terms["bound_ms"] * NS_PER_MS)
        self.succeeded = [each for each in operations if each.type == "ok"]
        check_times(self.limits.paced(self.succeeded))
        self.end_ns: int = max(each.ret_ns for each in self.succeeded)
        self.clock = Clock(next(each for each in operations if type(each.call_ns) is int))
        self.calm = list(calm_stretches(settings.nemesis))
        self.mail = follow_messages([op for op in operations if op.f != "listen"], self.limits)
        self.planner = Planner(
            self.end_ns,
            slack_ms=math.ceil(terms["slack_ms"]),
            may_repeat=terms["promise"] == "at-least-once",
            may_skip=terms["promise"] == "at-most-once",
            limits=self.limits,
        )
        self.timetable = self.planner.timetable(self.mail)
        self.turns = self.timetable.turns

    @cached_property
    def awaited(self) -> list[Turn]:
        """Those that are owed, be it only in the future."""
        if self.planner.may_skip:
            return []
        return [turn for turn in self.turns if not turn.deliveries and turn.latest_ns != NEVER]

    @cached_property
    def gone(self) -> list[Turn]:
        """While any turn is still to fall due, one that is overdue may only be stuck behind it."""
        if not self.mail.drains:
            return []
        drained_ns = self.mail.drains[-1].call_ns
        if any(turn.latest_ns > drained_ns for turn in self.awaited):
            return []
        return [turn for turn in self.awaited if turn.latest_ns + self.bound_ns < drained_ns]

    @cached_property
    def slow(self) -> list[Turn]:
        """Those that were out for longer than the bound, whether or not that time counts."""
        gone = {(turn.id, turn.number) for turn in self.gone}
        return [
            turn
            for turn in self.limits.paced(self.turns)
            if out_until_ns(turn, self.end_ns) - turn.latest_ns > self.bound_ns
            and (turn.deliveries or not (self.planner.may_skip or (turn.id, turn.number) in gone))
        ]

    def findings(self) -> Iterator[CheckFinding | None]:
        paced = self.limits.paced
        yield never_sent(paced(self.mail.messages.values()))
        yield early(paced(self.turns), self.planner.slack_ms * NS_PER_MS, self.clock)
        yield too_often(self.timetable.unscheduled, self.clock)
        if not self.planner.may_repeat:
            yield duplicate(paced(self.turns))
        if self.ordered:
            levels = (out_of_order(level, self.limits) for level in _levels(paced(self.turns)))
            yield next(filter(None, levels), None)
        if self.gone:
            yield lost(self.mail, list(self.gone))
        yield self._late()

    def _late(self) -> CheckFinding | None:
        if not self.slow:
            return None
        receives = [each for each in self.succeeded if each.f in QUERIES and each.f != "drain"]
        stopwatch = Stopwatch(receives, self.calm, self.bound_ns)
        slow = self.limits.paced(self.slow)
        return late(slow, receives, stopwatch, self.bound_ns, self.end_ns, self.clock)


def _levels(turns: Iterable[Turn]) -> Iterable[Mail]:
    """The messages that come once, by their delay."""
    levels: defaultdict[int, Mail] = defaultdict(lambda: Mail({}, [], []))
    for turn in turns:
        if turn.number is None:
            levels[turn.schedule.delay_ms].messages[turn.id] = turn
    return levels.values()


def _judge(operations: list[Operation], settings: Settings) -> Judgement:
    trial = _Trial(operations, settings)
    judgement = Judgement.of(list(filter(None, trial.findings())), METHOD)
    if judgement.findings:
        return judgement
    overdue = sum(turn.latest_ns + trial.bound_ns < trial.end_ns for turn in trial.awaited)
    if overdue:
        return Judgement.unknown(
            f"{counted(overdue, 'message')} had not come in time, but faults or absent consumers "
            "may explain that, and no drain shows a loss",
            METHOD,
        )
    if not any(turn.deliveries for turn in trial.turns):
        return Judgement.unknown("no message was delivered")
    if trial.slow:
        judgement.reason = (
            f"but {counted(len(trial.slow), 'message')} came past the bound, "
            "which faults or absent consumers may explain"
        )
    elif trial.awaited:
        judgement.reason = f"but it ended too soon for {counted(len(trial.awaited), 'message')}"
    return judgement


_TIME = Shape(
    lambda value: is_number(value) and 0 <= value <= MAX_MS, "a number of milliseconds, 0 or more"
)

CHECKER = Checker(
    judge=_judge,
    shapes={**SHAPES, "send": _SCHEDULED, "enqueue": _SCHEDULED, "listen": None},
    queries=QUERIES,
    valueless={*NOT_JUDGED, "listen"},
    needs_clock=True,
    terms={
        "bound_ms": Term(_TIME),
        **promises.CHECKER.terms,
        "slack_ms": Term(_TIME, default=SLACK_MS),
    },
)
