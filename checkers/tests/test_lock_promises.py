import pytest

from checkers.tests.test_locks import history as lock_history
from redquake_checkers.lock_promises import check_no_means_no, check_stays_held, check_yes_means_yes
from redquake_core.history import NEMESIS, NS_PER_MS, Event


def history(calls, faults=""):
    """Calls as in `test_locks`, and faults as in "5-9 pause a; 20 reset server"."""
    events = lock_history(calls)
    for line in filter(None, faults.split(";")):
        times, kind, host = line.split()
        hosts = [host if host == "server" else f"client-{host}"]
        for phase, at_ms in zip(("start", "end"), times.split("-"), strict=False):
            value = {"phase": phase, "hosts": hosts}
            events.append(Event(0, int(at_ms) * NS_PER_MS, NEMESIS, "info", kind, value))
    events.sort(key=lambda event: event.time)
    for index, event in enumerate(events):
        event.index = index
    return events


def verdict(check, calls, faults):
    judgement = check(history(calls, faults))
    return judgement.findings[0].anomaly if judgement.findings else judgement.verdict


TAKEN_OVER = "0-1 a acquire ok; 150-151 b acquire ok"


@pytest.mark.parametrize(
    ("calls", "faults", "expected"),
    [
        (TAKEN_OVER, "", "lapsed"),
        (TAKEN_OVER, "60 reset a", "lapsed"),
        (TAKEN_OVER, "60-70 partition server", "lapsed"),
        (TAKEN_OVER, "10-140 pause b", "lapsed"),
        (TAKEN_OVER, "60-71 partition server", "unknown"),
        (TAKEN_OVER, "30 reset a; 60 reset a", "unknown"),
        (TAKEN_OVER, "60-61 pause a", "unknown"),
        (TAKEN_OVER, "60 client-crash a", "unknown"),
        (TAKEN_OVER, "60 clock-jump server", "unknown"),
        ("0-50 a acquire ok; 150-151 b acquire ok", "", "unknown"),
        ("0-1 a acquire ok; 140-160 b acquire ok; 150-151 a release ok", "", "unknown"),
        ("0-1 a acquire ok; 50-51 b acquire refused", "", "unknown"),
        ("0-1 a acquire ok; 150-151 b acquire refused", "60 reset a", "valid"),
    ],
)
def test_stays_held(calls, faults, expected):
    assert verdict(check_stays_held, calls, faults) == expected


BOTH_REFUSED = "300-305 a acquire refused; 320-321 b acquire refused"
LOST = "302 drop-reply a"


@pytest.mark.parametrize(
    ("calls", "faults", "expected"),
    [
        (BOTH_REFUSED, LOST, "refused-but-taken"),
        (f"0-1 c acquire ok; 5-6 c release ok; {BOTH_REFUSED}", LOST, "refused-but-taken"),
        (
            f"0-1 c acquire info; 150-151 c acquire ok; 160-161 c release ok; {BOTH_REFUSED}",
            LOST,
            "refused-but-taken",
        ),
        (BOTH_REFUSED, "", "valid"),
        (BOTH_REFUSED, "290-330 partition server", "valid"),
        (f"0-1 c acquire ok; {BOTH_REFUSED}", LOST, "valid"),
        (f"0-1 c acquire info; {BOTH_REFUSED}", LOST, "valid"),
        (f"0-1 c acquire ok; 5-6 c release info; {BOTH_REFUSED}", LOST, "valid"),
        (
            f"0-1 c acquire ok; 5-6 c release ok; {BOTH_REFUSED}",
            f"9-20 crash server; {LOST}",
            "valid",
        ),
        (f"{BOTH_REFUSED}; 319-330 c acquire refused", LOST, "valid"),
        (f"290-291 b acquire refused; {BOTH_REFUSED}", f"{LOST}; 310 reset b", "valid"),
        ("300-305 a acquire refused; 420-421 b acquire refused", LOST, "valid"),
    ],
)
def test_no_means_no(calls, faults, expected):
    assert verdict(check_no_means_no, calls, faults) == expected


LATE_EXTEND = "0-1 a acquire ok; 10-200 a extend ok; 150-151 b acquire ok"


@pytest.mark.parametrize(
    ("calls", "faults", "expected"),
    [
        (LATE_EXTEND, "11-200 delay a", "stale-yes"),
        (f"{LATE_EXTEND}; 160-161 b release ok", "", "stale-yes"),
        ("0-200 a acquire ok; 150-151 b acquire ok", "", "stale-yes"),
        (LATE_EXTEND, "11-200 pause a", "valid"),
        ("0-200 a acquire ok; 150-151 b acquire ok; 160-161 b release ok", "", "valid"),
        ("0-1 a acquire ok; 10-200 a extend ok; 210-211 b acquire ok", "", "valid"),
        ("0-1 a acquire ok; 10-200 a extend info; 150-151 b acquire ok", "", "valid"),
    ],
)
def test_yes_means_yes(calls, faults, expected):
    assert verdict(check_yes_means_yes, calls, faults) == expected
