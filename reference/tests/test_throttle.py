import pytest

from reference.tests.rivals import START_MS, ClockedJudge


def test_a_burst_is_spent_and_comes_back(call):
    def throttle(quantity, after_ms=0):
        return call(f"CL.THROTTLE k 15 30 60 {quantity}", START_MS + after_ms)

    assert throttle("") == "[0 16 15 -1 2]"
    assert throttle(15) == "[0 16 0 -1 32]"
    assert throttle(1, after_ms=1999) == "[1 16 0 1 31]"
    assert throttle(1, after_ms=2000) == "[0 16 0 -1 32]"
    assert call("PTTL k", START_MS + 2000) == "32000"
    assert throttle(0, after_ms=10_000) == "[0 16 4 -1 24]"
    assert call("EXISTS k", START_MS + 34_001) == "0"


def test_more_than_the_limit_can_never_pass_and_stores_nothing(call):
    assert call("CL.THROTTLE k 4 1 1 6") == "[1 5 5 -1 0]"
    assert call("EXISTS k") == "0"


@pytest.mark.parametrize(
    "arguments",
    [
        "-1 1 1",
        "1 0 1",
        "1 1 0",
        "1 1 1 -1",
        "1 1 1 1 1",
        "1 2000000000 1",
        f"1 1 {2**62}",
        "x 1 1",
    ],
)
def test_bad_rates_are_refused(call, arguments):
    assert call(f"CL.THROTTLE k {arguments}").startswith("-ERR")


def test_other_values_are_left_alone(call):
    call("RPUSH list a")
    call("SET text a")
    assert call("CL.THROTTLE list 1 1 1").startswith("-WRONGTYPE")
    assert call("CL.THROTTLE text 1 1 1").startswith("-ERR")
    assert call("GET text") == '"a"'


@pytest.mark.parametrize(
    ("after_ms", "seen", "allowed"),
    [
        (9990, [0, 1, 0, -1, 10], True),
        (9990, [1, 1, 0, 0, 0], True),
        (9000, [0, 1, 0, -1, 11], False),
        (5500, [1, 1, 0, 4, 5], True),
        (5500, [1, 1, 0, 6, 5], False),
        (5500, [1, 1, 1, 5, 5], False),
    ],
)
def test_another_servers_clock_may_differ_a_little(after_ms, seen, allowed):
    judge = ClockedJudge(slack_ms=20)
    judge.run("CL.THROTTLE k 0 1 10")
    judge.now_ms += after_ms
    assert judge.allows("CL.THROTTLE k 0 1 10", seen) == allowed
