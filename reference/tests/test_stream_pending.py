import pytest

from reference.tests.rivals import ClockedJudge

THREE_PENDING = """
    XADD s 1 a 1
    XADD s 2 b 2
    XADD s 3 c 3
    XGROUP CREATE s g 0
    XREADGROUP GROUP g x STREAMS s >
"""


def with_pending(count, slack_ms=0):
    judge = ClockedJudge(slack_ms)
    judge.run_all(*(f"XADD s {ms} f v" for ms in range(1, count + 1)))
    judge.run_all("XGROUP CREATE s g 0", "XREADGROUP GROUP g x STREAMS s >")
    return judge


def test_listing_and_acknowledging(transcript):
    transcript(f"""{THREE_PENDING}
        XCLAIM s g a 0 2 IDLE 500000 RETRYCOUNT 7 JUSTID -> ["2-0"]
        XPENDING s g                      -> [3 "1-0" "3-0" [["a" "1"] ["x" "2"]]]
        XPENDING s g IDLE 400000 - + 9    -> [["2-0" "a" 5... 7]]
        XPENDING s g (1 + 9 x             -> [["3-0" "x" ... 1]]
        XPENDING s g - + 9 nobody         -> []
        XPENDING s g - +                  -> -ERR syntax error
        XACK s g 1 bad                    -> -ERR Invalid stream ID...
        XACK s g 1 1 9                    -> 1
        XACK s nothing bad                -> 0
    """)


def test_xclaim(transcript):
    transcript(f"""{THREE_PENDING}
        XCLAIM s g y 400000 1             -> []
        XCLAIM s g y 0 1 1                -> [["1-0" ["a" "1"]] ["1-0" ["a" "1"]]]
        XPENDING s g 1 1 9                -> [["1-0" "y" ... 3]]
        XDEL s 2
        XACK s g 3
        XCLAIM s g y 0 2 3                -> []
        XCLAIM s g y 400000 3 9 FORCE JUSTID LASTID 8 -> ["3-0"]
        XPENDING s g                      -> [2 "1-0" "3-0" [["y" "2"]]]
        XINFO GROUPS s                    -> [[... "last-delivered-id" "8-0" ...]]
        XCLAIM s g y 0 1 Idle             -> -ERR Unrecognized XCLAIM option 'Idle'
    """)


def test_xautoclaim_counts_deleted_entries(transcript):
    transcript(f"""{THREE_PENDING}
        XDEL s 1
        XAUTOCLAIM s g y 0 - COUNT 2      -> ["3-0" [["2-0" ["b" "2"]]] ["1-0"]]
        XAUTOCLAIM s g y 0 (2 JUSTID      -> ["0-0" ["3-0"] []]
        XAUTOCLAIM s g y 400000 -         -> ["0-0" [] []]
        XAUTOCLAIM s g y 0 - COUNT 0      -> -ERR COUNT must be > 0
    """)


def test_xautoclaim_scans_ten_entries_for_each_that_it_may_claim(transcript):
    transcript("\n".join(f"XADD s {ms} f v" for ms in range(1, 13)))
    transcript("""
        XGROUP CREATE s g 0
        XREADGROUP GROUP g x STREAMS s >
        XAUTOCLAIM s g y 400000 - COUNT 1 -> ["11-0" [] []]
    """)


@pytest.mark.parametrize(
    ("pending", "cursor", "allowed"),
    [
        (12, b"0-0", True),
        (12, b"5-0", True),
        (12, b"1-0", False),
        (12, b"4-1", False),
        (10, b"5-0", False),
    ],
)
def test_another_server_may_pause_a_long_scan_elsewhere(pending, cursor, allowed):
    assert (
        with_pending(pending).allows("XAUTOCLAIM s g y 99 - COUNT 1", [cursor, [], []]) == allowed
    )


@pytest.mark.parametrize(
    ("idle_ms", "outcomes"),
    [(89, [False]), (90, [False, True]), (109, [False, True]), (110, [True])],
)
def test_a_claim_near_the_idle_limit_may_go_either_way(idle_ms, outcomes):
    def is_allowed(claimed):
        judge = with_pending(1, slack_ms=10)
        judge.now_ms += idle_ms
        return judge.allows("XCLAIM s g y 100 1 JUSTID", [b"1-0"] * claimed)

    assert list(filter(is_allowed, [False, True])) == outcomes
