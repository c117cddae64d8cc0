import re
from random import Random

import pytest

from checkers.tests.notation import anomalies, judged, witness
from redquake_checkers.checking import check
from redquake_core.errors import UsageError


def sale(text, stock=3):
    return judged("stock", text.replace("; ", "\n"), stock=stock)


def outcome(text):
    judgement = sale(text)
    return " ".join(anomalies(judgement)) or judgement.verdict


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("1 does buy 2; 2 does read 0", "valid"),
        ("1 does buy 3", "oversold"),
        ("1 does buy; 1 does buy; 1 does buy", "oversold"),
        ("1 invoke buy 3; 1 fail buy; 2 does read 2", "valid"),
        ("1 invoke buy 3; 1 info buy; 2 does read 2", "valid"),
        ("2 does read 3", "unaccounted"),
        ("2 does read 1", "unaccounted"),
        ("1 invoke buy; 1 info buy; 2 does read 1", "valid"),
        ("1 invoke buy; 1 fail buy; 2 does read 1", "unaccounted"),
        ("1 invoke buy; 2 does read 1; 1 fail buy", "valid"),
        ("2 invoke read; 1 does buy; 2 ok read 2", "valid"),
        ("2 invoke read; 1 does buy; 2 ok read 1", "valid"),
        ("2 does read 1; 1 does buy", "unaccounted"),
        ("1 does buy 2; 1 invoke buy; 1 fail buy; 2 does read -1", "valid"),
    ],
)
def test_units(then, expected):
    assert outcome(f"0 does buy; {then}") == expected


@pytest.mark.parametrize(
    ("second_ends", "left", "orders", "expected"),
    [
        ("ok", 1, "1 2", "valid"),
        ("ok", 2, "1", "unaccounted"),
        ("ok", 1, "1", "unaccounted"),
        ("ok", 0, "1 2 2", "unaccounted"),
        ("ok", 0, "1 2 9", "unaccounted"),
        ("fail", 2, "1", "valid"),
        ("fail", 1, "1 2", "unaccounted"),
        ("info", 2, "1", "valid"),
        ("info", 1, "1 2", "valid"),
        ("info", 1, "1", "unaccounted"),
        ("info", 2, "1 2", "unaccounted"),
        ("info", 2, "2", "unaccounted"),
    ],
)
def test_orders(second_ends, left, orders, expected):
    buys = f"0 does buy {{:order 1}}; 1 invoke buy {{:order 2}}; 1 {second_ends} buy"
    assert outcome(f"{buys}; 2 does read {{:left {left}, :orders [{orders}]}}") == expected


def test_a_buy_under_way_may_not_have_written_its_order():
    read = "2 does read {:left 1, :orders [1]}"
    assert outcome(f"0 does buy {{:order 1}}; 1 invoke buy {{:order 2}}; {read}") == "valid"


def test_an_order_that_was_refused_may_be_placed_again():
    buys = "0 invoke buy {:order 1}; 0 fail buy; 0 does buy {:order 1}"
    assert outcome(f"{buys}; 2 does read {{:left 2, :orders [1]}}") == "valid"


def test_a_count_below_zero_is_told_as_it_was_read():
    assert sale("0 does read -1").findings[0].sentences == [
        "#0 found -1 of the 3 units left, though none can have been sold."
    ]


def test_orders_show_what_was_oversold_to_buyers_who_never_heard():
    buys = "0 does buy {:order 1, :units 3}; 1 invoke buy {:order 2}; 1 info buy"
    assert outcome(f"{buys}; 2 does read {{:left -1, :orders [1 2]}}") == "oversold"


def test_the_witness_ends_with_the_first_sale_too_many():
    judgement = sale("0 does buy 1; 1 invoke buy 5; 1 fail buy; 2 does buy 3; 0 does buy 7")
    assert witness(judgement) == ["buy 1", "buy 3"]
    assert judgement.findings[0].sentences == ["The stock was 3, yet 4 units went to #0 and #4."]


def test_it_says_when_little_or_nothing_was_tested():
    assert outcome("0 invoke buy; 0 fail buy; 1 does read 3") == "unknown"
    assert sale("0 does buy").reason == "but nothing was read back"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 does buy 0", "event 0: the value of buy must be nil, a number of units above 0"),
        ("0 does buy {:quantity 2}", "or a map of order and units, not"),
        ("0 invoke buy; 0 ok buy false", "a buy that was refused must be a fail"),
        ("0 does read nil", "the value of read must be the units left"),
        ("0 does buy; 0 does read {:left 2, :orders [1]}", "each buy must name an order"),
        ("0 does buy {:order 1, :units 2}; " * 2, "event 2: order 1 is placed again"),
    ],
)
def test_bad_input(text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        sale(text)


def test_the_stock_must_be_given():
    with pytest.raises(UsageError, match="stock needs a stock"):
        sale("0 does buy", stock=None)


def random_sale(random, stock, looks_first):
    """A sale whose operations each take effect at one moment, and overlap their neighbours."""
    events, left, orders = [], stock, []
    for at in range(10):
        f = "read" if at == 9 else random.choice(("buy", "buy", "read"))
        value = {"order": at, "units": random.choice((1, 1, 2))}
        type = "ok"
        if f == "read":
            value = random.choice((left, {"left": left, "orders": orders.copy()}))
        elif value["units"] <= left or not looks_first:
            type = random.choice(("ok", "ok", "info"))
            if type == "ok" or random.random() < 0.5:
                left -= value["units"]
                orders.append(at)
        else:
            type = "fail"
        shared = {"process": at, "f": f, "value": value}
        events.append(shared | {"type": "invoke", "time": at - 2 * random.random()})
        events.append(shared | {"type": type, "time": at + 2 * random.random()})
    return sorted(events, key=lambda event: event["time"])


def test_a_sound_sale_is_never_blamed_however_its_operations_overlap():
    def blamed(looks_first):
        sales = (random_sale(Random(seed), 4, looks_first) for seed in range(300))
        return sum(check(events, "stock", stock=4).verdict == "invalid" for events in sales)

    assert blamed(looks_first=True) == 0
    assert blamed(looks_first=False) > 200
