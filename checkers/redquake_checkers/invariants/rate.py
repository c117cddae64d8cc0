"""`rate`: in no window are more requests allowed than the burst, plus the rate times its length.

A request is `ok` if it was allowed and `fail` if it was refused. The limiter decided at an unknown
moment between invocation and completion, so a request counts only in windows that hold both. An
`info` request never counts.
"""

from fractions import Fraction
from operator import attrgetter
from typing import Any, NamedTuple

from redquake_checkers.checker import COUNT, Checker, Settings, Shape, Term
from redquake_checkers.entry import BadHistory
from redquake_checkers.invariants.amounts import exact
from redquake_checkers.judgement import Judgement
from redquake_checkers.limits import Limits
from redquake_checkers.operations import Operation, check_times
from redquake_checkers.values import is_number, show
from redquake_checkers.witness import finding, listed
from redquake_core.check import CheckFinding
from redquake_core.history import NS_PER_MS, spoken_time
from redquake_core.text import counted

METHOD = "every window"
SLACK_MS = 1  # Redis's clock ticks in milliseconds, so it may see a window as one tick longer

_MAX_SHOWN = 8
_NS_PER_S = 10**9

_began = attrgetter("call_ns")


class _Limit(NamedTuple):
    """Its amounts are whole numbers, in a unit so small that nothing is rounded."""

    token: int  # what a request of cost 1 uses
    refill_per_ns: int
    at_once: int  # the burst, and what the slack refills

    @classmethod
    def of(cls, burst: int, rate: float, slack_ms: float) -> "_Limit":
        refill, seconds = Fraction(exact(rate)).as_integer_ratio()
        token = seconds * _NS_PER_S
        return cls(token, refill, burst * token + refill * round(slack_ms * NS_PER_MS))

    def most_in(self, length_ns: int) -> int:
        return (self.at_once + length_ns * self.refill_per_ns) // self.token


class _Windows:
    """The windows that begin with an invocation, and which of them has the most excess.

    A window's worth is what it has used, plus what had been refilled by its start. A request is
    used in every window that began no later than it did, so a window that is worth no more than an
    earlier one never will be, and is dropped. The rest rise in worth, and each keeps only its lead
    over the one before. That takes nearly constant time for each request.
    """

    def __init__(self, count: int) -> None:
        self.opened = 0
        self.top = 0  # the worth of the last that is kept
        self._leads = [0] * count
        self._kept_from = list(range(count + 1))  # union-find, towards later windows

    def open(self, worth: int) -> None:
        if worth > self.top or not self.opened:
            self._leads[self.opened] = worth - self.top
            self.top = worth
        else:
            self._kept_from[self.opened] += 1
        self.opened += 1

    def use(self, amount: int, up_to: int) -> None:
        """In the windows up to this position."""
        kept_from, leads = self._kept_from, self._leads
        position = up_to + 1
        while True:
            while (later := kept_from[position]) != position:
                kept_from[position] = kept_from[later]
                position = later
            if position == self.opened:
                self.top += amount
                return
            if leads[position] > amount:
                leads[position] -= amount
                return
            amount -= leads[position]
            kept_from[position] += 1


def _judge(operations: list[Operation], settings: Settings) -> Judgement:
    allowed = [each for each in operations if each.type == "ok"]
    check_times(settings.limits.paced(allowed))
    for request in settings.limits.paced(operations):
        _check_request(request)
    allowed.sort(key=_began)
    limit = _Limit.of(**settings.terms)
    if last := _first_too_many(allowed, limit, settings.limits):
        window = _shortest_window(allowed, last.ret_ns, limit)
        return Judgement.of([_over_limit(window, limit, settings)], METHOD)
    judgement = Judgement.of([], METHOD)
    if not any(each.type == "fail" for each in operations):
        judgement.reason = "but no request was refused"
    return judgement


def _check_request(request: Operation) -> None:
    if request.input is not None and not (COUNT.fits(request.input) and request.input):
        cause = f"a request's cost must be nil or a whole number above 0, not {show(request.input)}"
        raise BadHistory(request.line, cause)
    if request.output is False:
        raise BadHistory(request.line, "a request that was refused must be a fail, not an ok")


def _first_too_many(allowed: list[Operation], limit: _Limit, limits: Limits) -> Operation | None:
    """The request whose return first closes a window with too many in it."""
    token, refill_per_ns, at_once = limit
    count = len(allowed)
    windows = _Windows(count)
    ends_ns = [request.ret_ns for request in allowed]
    for position in limits.paced(sorted(range(count), key=ends_ns.__getitem__)):
        request, end_ns = allowed[position], ends_ns[position]
        while windows.opened < count and (start_ns := allowed[windows.opened].call_ns) <= end_ns:
            windows.open(start_ns * refill_per_ns)
        windows.use((request.input or 1) * token, up_to=position)
        if windows.top - end_ns * refill_per_ns > at_once:
            return request
    return None


def _shortest_window(allowed: list[Operation], end_ns: int, limit: _Limit) -> list[Operation]:
    """Of those that end then with too many. Its requests, in order."""
    window, cost = [], 0
    for request in reversed(allowed):
        if request.ret_ns <= end_ns:
            window.append(request)
            cost += request.input or 1
            if cost > limit.most_in(end_ns - request.call_ns):
                break
    return window[::-1]


def _over_limit(window: list[Operation], limit: _Limit, settings: Settings) -> CheckFinding:
    last = max(window, key=attrgetter("ret_ns", "ret"))
    length_ns = last.ret_ns - window[0].call_ns
    cost = sum(request.input or 1 for request in window)
    costing = f", at a cost of {cost:,}" if cost > len(window) else ""
    requests = listed([str(request) for request in window], most=_MAX_SHOWN)
    length = f"{length_ns:,} ns" if 0 < length_ns < NS_PER_MS else spoken_time(length_ns)
    sentences = [
        f"{counted(len(window), 'request')} began and got through within "
        f"{length}{costing}: {requests}.",
        f"A burst of {settings.terms['burst']:,} and {settings.terms['rate']:,g} a second "
        f"allow only {limit.most_in(length_ns):,} in that time.",
    ]
    more = [request for request in window[_MAX_SHOWN:] if request is not last]
    return finding("over-limit", sentences, window[:_MAX_SHOWN], culprit=last, more=more)


def _is_amount(value: Any) -> bool:
    return is_number(value) and 0 <= value < 10**18


CHECKER = Checker(
    judge=_judge,
    shapes={"request": None},
    value_optional={"request"},
    needs_clock=True,
    needs_order=False,
    terms={
        "burst": Term(COUNT),
        "rate": Term(Shape(_is_amount, "a number of requests a second, 0 or more")),
        "slack_ms": Term(Shape(_is_amount, "a number, 0 or more"), default=SLACK_MS),
    },
)
