import pytest

from redquake_reference.engine.bloom import BloomFilter
from redquake_reference.wire import Error
from reference.tests.rivals import ClockedJudge


def test_adding_and_asking(call):
    assert call("BF.MEXISTS k a b") == "[0 0]"
    assert call("BF.ADD k a") == "1"
    assert call("BF.MADD k a b b") == "[0 1 0]"
    assert call("BF.MEXISTS k a b c") == "[1 1 0]"
    assert call("TYPE k") == "+MBbloom--"
    assert call("BF.RESERVE k 0.1 10") == "-ERR item exists"
    call("HELLO 3")
    assert (call("BF.ADD k c"), call("BF.EXISTS k d")) == ("True", "False")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("0 10", "error rate must be"),
        ("1 10", "error rate must be"),
        ("nan 10", "bad error rate"),
        ("0.1 0", "capacity must be"),
        ("0.1 10 EXPANSION -1", "expansion must be"),
        ("0.1 10 EXPANSION 2 NONSCALING", "cannot expand"),
        ("0.1 10 EXPANSION", "syntax error"),
        ("1e-300 1000000000", "limited to 128 MiB"),
    ],
)
def test_bad_reservations_make_no_key(call, arguments, complaint):
    assert complaint in call(f"BF.RESERVE k {arguments}")
    assert call("EXISTS k") == "0"


def test_a_nonscaling_filter_fills_up(call):
    call("BF.RESERVE k 0.0001 2 NONSCALING")
    assert call("BF.MADD k a b c") == "[1 1 -ERR non scaling filter is full]"
    assert call("BF.ADD k a") == "0"


@pytest.mark.parametrize(("capacity", "expansion"), [(3000, 0), (10, 2), (300, 1)])
def test_nothing_is_lost_and_the_error_rate_holds_as_it_scales(capacity, expansion):
    bloom = BloomFilter.reserve(0.02, capacity, expansion)
    items = [b"in%d" % number for number in range(3000)]
    for item in items:
        bloom.add(item)
    assert all(map(bloom.may_hold, items))
    assert 0 < sum(bloom.may_hold(b"out%d" % number) for number in range(5000)) <= 0.02 * 5000


def test_another_server_may_have_false_positives_but_no_false_negatives():
    judge = ClockedJudge()
    assert not judge.allows("BF.EXISTS k a", 1)
    assert judge.allows("BF.MADD k a b c", [1, 0, 1])
    assert judge.allows("BF.MEXISTS k a b other", [1, 1, 1])
    judge.run("COPY k copy")
    assert not judge.allows("BF.EXISTS copy c", 0)
    assert not judge.allows("BF.ADD k a", 1)


def test_another_server_need_not_share_our_false_positives():
    judge = ClockedJudge()
    judge.run_all("BF.RESERVE k 0.5 1 NONSCALING", "BF.ADD k a")
    stray = next(n for n in range(1000) if judge.run(f"BF.EXISTS k {n}").reply)
    assert judge.allows(f"BF.EXISTS k {stray}", 0)
    assert judge.allows(f"BF.ADD k {stray}", Error("ERR non scaling filter is full"))
