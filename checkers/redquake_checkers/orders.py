"""Each order has one outcome: it is paid, or it is closed once its time is up.

send {id, delay_ms}   Places an order, which may be paid for that long.
pay id                `ok` if the payment was taken, and `fail` if it was refused.
read                  The ledger, as [id outcome] pairs, once consumers have caught up.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from redquake_checkers.entry import Entry
from redquake_checkers.judgement import Judgement
from redquake_checkers.operations import Operation, pair_up
from redquake_checkers.witness import finding, listed
from redquake_core.check import CheckFinding
from redquake_core.history import NS_PER_MS, Event, spoken_time


def check_orders(history: Sequence[Event], bound_ms: int) -> Judgement:
    entries = msgspec.convert(history, list[Entry], from_attributes=True)
    operations = pair_up(enumerate(entries), queries={"read"})
    reads = [each for each in operations if each.f == "read" and each.type == "ok"]
    if not reads:
        return Judgement.unknown("the ledger was never read")
    read = reads[-1]
    outcomes: defaultdict[int, list[str]] = defaultdict(list)
    for order, outcome in read.value:
        outcomes[order].append(outcome)
    payments = {each.input: each for each in operations if each.f == "pay"}
    first: dict[str, CheckFinding] = {}
    for placing in (each for each in operations if each.f == "send"):
        order = placing.value["id"]
        for found in _flaws(placing, payments.get(order), outcomes[order], read, bound_ms):
            first.setdefault(found.anomaly, found)
    if not first and not {"paid", "closed"} <= {outcome for _, outcome in read.value}:
        return Judgement.unknown("it takes an order that is paid, and one that is closed")
    return Judgement.of(list(first.values()))


def _flaws(
    placing: Operation,
    payment: Operation | None,
    outcomes: list[str],
    read: Operation,
    bound_ms: int,
) -> Iterator[CheckFinding]:
    order = f"order {placing.value['id']}"
    witness = [placing, payment] if payment else [placing]
    shows = f"{read} shows {order} as {listed(outcomes or ['unpaid'])}"
    if len(outcomes) > 1:
        yield finding("two-outcomes", [f"{shows}."], witness, culprit=read)
    elif payment and payment.type == "ok" and outcomes != ["paid"]:
        yield finding(
            "wrong-outcome", [f"{payment} succeeded, yet {shows}."], witness, culprit=read
        )
    elif outcomes == ["paid"] and (payment is None or payment.type == "fail"):
        cause = f"{payment} was refused" if payment else "Nobody paid"
        yield finding("wrong-outcome", [f"{cause}, yet {shows}."], witness, culprit=read)
    elif not outcomes and placing.type == "ok":
        due_ns = placing.ret_ns + placing.value["delay_ms"] * NS_PER_MS
        if due_ns + bound_ms * NS_PER_MS < read.call_ns:
            sentence = f"The time for {placing} was up at {spoken_time(due_ns)}, yet {shows}."
            yield finding("no-outcome", [sentence], witness, culprit=read)
