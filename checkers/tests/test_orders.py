import pytest

from checkers.tests.notation import anomalies
from redquake_checkers.orders import check_orders
from redquake_core.history import Event


def outcome(payment, outcomes, placing="ok", delay_ms=100):
    """Of order 1, beside one that is paid and one that is closed. A second passes each entry."""
    ledger = [(2, "paid"), (3, "closed"), *((1, each) for each in outcomes.split())]
    operations = [("send", placing, {"id": 1, "delay_ms": delay_ms})]
    operations += [("pay", payment, 1)] if payment else []
    operations += [
        ("send", "ok", {"id": 2, "delay_ms": 0}),
        ("pay", "ok", 2),
        ("read", "ok", ledger),
    ]
    entries = [(type, f, value) for f, end, value in operations for type in ("invoke", end)]
    history = [Event(n, n * 10**9, n // 2, *entry) for n, entry in enumerate(entries)]
    judgement = check_orders(history, bound_ms=1000)
    return " ".join(anomalies(judgement)) or judgement.verdict


@pytest.mark.parametrize(
    ("payment", "outcomes", "expected"),
    [
        ("ok", "paid", "valid"),
        ("info", "paid", "valid"),
        ("info", "closed", "valid"),
        ("fail", "closed", "valid"),
        (None, "closed", "valid"),
        ("ok", "paid closed", "two-outcomes"),
        (None, "closed closed", "two-outcomes"),
        ("ok", "closed", "wrong-outcome"),
        ("ok", "", "wrong-outcome"),
        ("fail", "paid", "wrong-outcome"),
        (None, "paid", "wrong-outcome"),
        (None, "", "no-outcome"),
    ],
)
def test_one_outcome_each(payment, outcomes, expected):
    assert outcome(payment, outcomes) == expected


def test_an_order_may_be_open_if_it_has_time_left_or_may_not_have_been_placed():
    assert outcome(None, "", delay_ms=60_000) == "valid"
    assert outcome(None, "", placing="info") == "valid"


def test_without_a_ledger_nothing_was_tested():
    assert check_orders([], bound_ms=1000).verdict == "unknown"
