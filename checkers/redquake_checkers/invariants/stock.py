"""`stock`: no more is sold than there was, and every unit is either left or sold.

buy     `ok` if it sold, `fail` if it was refused. Invoked with nil for one unit, a number of
        units, or {"order": id, "units": n}.
read    How many units are left, or {"left": n, "orders": [id ...]}, at one moment.
open    The sale is set up. This is not judged.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import accumulate
from typing import Any, NamedTuple

from redquake_checkers.checker import COUNT, Checker, Settings, Shape, Term
from redquake_checkers.entry import BadHistory
from redquake_checkers.judgement import Judgement
from redquake_checkers.operations import NEVER, Operation
from redquake_checkers.values import SEQUENCES, freeze, show
from redquake_checkers.witness import finding, listed
from redquake_core.check import CheckFinding
from redquake_core.text import counted

METHOD = "bounds"

_MAX_SHOWN = 8


class _Buy(NamedTuple):
    operation: Operation
    units: int
    order: Hashable


class _RunningTotal:
    """Of amounts that each come at an index of the history."""

    def __init__(self, amounts: Iterable[tuple[int, int]]) -> None:
        in_order = sorted(amounts)
        self._indexes = [index for index, _ in in_order]
        self._totals = [0, *accumulate(amount for _, amount in in_order)]

    def before(self, index: int) -> int:
        return self._totals[bisect_left(self._indexes, index)]


class _Audit:
    """Holds reads against the buys."""

    def __init__(self, buys: list[_Buy], stock: int) -> None:
        self._buys = buys
        self._stock = stock
        self._begun = _RunningTotal((buy.operation.call, buy.units) for buy in buys)
        self._sold, self._refused, self._given_up = (
            _RunningTotal(
                (buy.operation.completion or NEVER, buy.units)
                for buy in buys
                if buy.operation.type == outcome
            )
            for outcome in ("ok", "fail", "info")
        )
        self._unnamed = next((buy for buy in buys if buy.order is None), None)
        self._by_order = _by_order(buys)

    def check(self, read: Operation) -> CheckFinding | None:
        if not isinstance(read.value, dict):
            return self._check_left(read, read.value)
        left, orders = read.value["left"], list(map(freeze, read.value["orders"]))
        return self._check_orders(read, left, orders) or self._check_left(read, left)

    def _check_left(self, read: Operation, left: int) -> CheckFinding | None:
        taken = self._stock - max(0, left)
        found = f"{read} found {left:,} of the {counted(self._stock, 'unit')} left"
        if taken < (sold := self._sold.before(read.call)):
            sales = [buy for buy in self._buys if buy.operation.ret < read.call]
            sentence = f"{found}, though {sold:,} had been sold{_to(sales)}."
            return _finding("unaccounted", sentence, sales, read)
        if taken > (most := self._begun.before(read.ret) - self._refused.before(read.call)):
            takers = [buy for buy in self._buys if _may_have_taken(buy.operation, read)]
            at_most = f"at most {most:,}" if most else "none"
            sentence = f"{found}, though {at_most} can have been sold{_to(takers)}."
            return _finding("unaccounted", sentence, takers, read)
        return None

    def _check_orders(
        self, read: Operation, left: int, orders: list[Hashable]
    ) -> CheckFinding | None:
        if self._unnamed:
            cause = "reads list orders, so each buy must name an order"
            raise BadHistory(self._unnamed.operation.line, cause)
        by_order = self._by_order
        for order, times in Counter(orders).items():
            buy = by_order.get(order)
            found = f"{read} found order {show(order)}"
            if buy is None or not _may_have_taken(buy.operation, read):
                sentence = f"{found}, which no buy had placed, unless it was refused."
                return _finding("unaccounted", sentence, [buy] if buy else [], read)
            if times > 1:
                sentence = f"{found} {times} times, though only {buy.operation} placed it."
                return _finding("unaccounted", sentence, [buy], read)
        booked = [by_order[order] for order in orders]
        units = sum(buy.units for buy in booked)
        confirmed = sum(buy.units for buy in booked if buy.operation.ret < read.call)
        if confirmed < self._sold.before(read.call):
            kept = set(orders)
            buy = next(b for b in self._buys if b.operation.ret < read.call and b.order not in kept)
            sentence = f"{buy.operation} succeeded, yet {read} later found no order for it."
            return _finding("unaccounted", sentence, [buy], read)
        # A buy that is under way may have taken its units, and not yet written its order.
        is_amiss = max(0, left) + units != self._stock and not self._meets_a_buy(read)
        if units > self._stock or is_amiss:
            sentence = (
                f"The stock was {self._stock:,}, yet {read} found {left:,} left "
                f"and orders for {counted(units, 'unit')}."
            )
            anomaly = "oversold" if units > self._stock else "unaccounted"
            return _finding(anomaly, sentence, booked, read)
        return None

    def _meets_a_buy(self, read: Operation) -> bool:
        ended = (self._sold, self._refused, self._given_up)
        return self._begun.before(read.ret) > sum(each.before(read.call) for each in ended)


def _judge(operations: list[Operation], settings: Settings) -> Judgement:
    stock = settings.terms["stock"]
    buys = [_buy_in(each) for each in settings.limits.paced(operations) if each.f == "buy"]
    audit = _Audit(buys, stock)
    sales = [buy for buy in buys if buy.operation.type == "ok"]
    if sum(sale.units for sale in sales) > stock:
        return Judgement.of([_oversold(sales, stock)], METHOD)
    for read in operations:
        if read.f == "read" and read.type == "ok":
            settings.limits.check()
            if found := audit.check(read):
                return Judgement.of([found], METHOD)
    return Judgement.of([], METHOD) if sales else Judgement.unknown("nothing was sold")


def _buy_in(operation: Operation) -> _Buy:
    asked = operation.input
    units, order = 1 if asked is None else asked, None
    if isinstance(asked, dict) and asked.keys() <= {"units", "order"}:
        units, order = asked.get("units", 1), freeze(asked.get("order"))
    if not (COUNT.fits(units) and units):
        wanted = "nil, a number of units above 0, or a map of order and units"
        raise BadHistory(operation.line, f"the value of buy must be {wanted}, not {show(asked)}")
    if operation.output is False:
        raise BadHistory(operation.line, "a buy that was refused must be a fail, not an ok")
    return _Buy(operation, units, order)


def _by_order(buys: list[_Buy]) -> dict[Hashable, _Buy]:
    """An order that is placed twice might be a retry or a second sale, and only the user knows."""
    named = [buy for buy in buys if buy.order is not None]
    refused = {buy.order: buy for buy in named if buy.operation.type == "fail"}
    placed: dict[Hashable, _Buy] = {}
    for buy in named:
        if buy.operation.type != "fail" and placed.setdefault(buy.order, buy) is not buy:
            cause = f"order {show(buy.order)} is placed again; record a buy and its retries as one"
            raise BadHistory(buy.operation.line, cause)
    return refused | placed


def _may_have_taken(buy: Operation, read: Operation) -> bool:
    """One that is refused may hold units until it ends, as when a DECR is undone by an INCR."""
    was_refused = buy.type == "fail" and (buy.completion or NEVER) < read.call
    return buy.call < read.ret and not was_refused


def _oversold(sales: list[_Buy], stock: int) -> CheckFinding:
    sales = sorted(sales, key=lambda sale: sale.operation.ret)
    totals = list(accumulate(sale.units for sale in sales))
    last = bisect_left(totals, stock + 1)
    sales = sales[: last + 1]
    sentence = f"The stock was {stock:,}, yet {counted(totals[last], 'unit')} went{_to(sales)}."
    return _finding("oversold", sentence, sales, sales[-1].operation)


def _to(buys: list[_Buy]) -> str:
    if not buys:
        return ""
    return f" to {listed([str(buy.operation) for buy in buys], most=_MAX_SHOWN)}"


def _finding(anomaly: str, sentence: str, buys: list[_Buy], culprit: Operation) -> CheckFinding:
    operations = [buy.operation for buy in buys if buy.operation is not culprit]
    shown, more = operations[:_MAX_SHOWN], operations[_MAX_SHOWN:]
    return finding(anomaly, [sentence], shown, culprit=culprit, more=more)


def _is_count_of_stock(value: Any) -> bool:
    if isinstance(value, dict):
        return type(value.get("left")) is int and isinstance(value.get("orders"), SEQUENCES)
    return type(value) is int


CHECKER = Checker(
    judge=_judge,
    shapes={
        "open": None,
        "buy": None,
        "read": Shape(_is_count_of_stock, "the units left, or a map of left and orders"),
    },
    queries={"read"},
    observers={"buy"},
    valueless={"open"},
    value_optional={"buy"},
    terms={"stock": Term(COUNT)},
)
