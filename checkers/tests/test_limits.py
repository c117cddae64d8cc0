import gzip
import itertools
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from checkers.tests.notation import history, judged
from redquake_checkers import keys
from redquake_checkers.checking import check
from redquake_checkers.linearizability.custom import Model


def in_order(state, call):
    return [] if call.f == "never" else [(*state, call.input)]


# Every order of twenty operations must be tried before the last one is known to fail.
ENDLESS = history("".join(f"{n} invoke add {n}\n" for n in range(20)) + "20 does never")


def test_a_search_ends_with_its_time():
    judgement = check(ENDLESS, Model((), in_order), seconds=0.1)
    assert (judgement.verdict, judgement.operations) == ("unknown", 21)
    assert judgement.reason == "the time limit of 0.1 s was reached"


def test_a_search_ends_with_its_time_in_any_thread():
    with ThreadPoolExecutor() as pool:
        checking = pool.submit(check, ENDLESS, Model((), in_order), seconds=0.1)
        assert checking.result().verdict == "unknown"


def spin(state, call):
    while True:
        try:  # noqa: SIM105
            sum(range(100))
        except Exception:
            pass


@pytest.mark.parametrize("step", [spin, lambda state, call: time.sleep(600)])
def test_a_step_that_never_returns_is_interrupted(step):
    assert "time limit" in judged(Model(0, step), "0 does add 1", seconds=0.1).reason
    assert signal.getsignal(signal.SIGALRM) == signal.SIG_DFL
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_a_step_that_hoards_memory_is_interrupted():
    def hoard(state, call):
        return [os.urandom(1 << 16) for _ in range(20_000)]

    judgement = judged(Model(0, hoard), "0 does add 1", memory_mb=20)
    assert judgement.reason == "the memory limit of 20 MB was reached"


def test_a_pipe_that_stays_silent_ends_with_the_time(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "time limit" in check(tmp_path / "pipe", "kv", seconds=0.1).reason


def test_endless_events_end_with_the_time():
    events = itertools.cycle(history("0 does write 1"))
    assert "time limit" in check(events, "cas-register", seconds=0.02).reason


def test_a_gzip_bomb_ends_with_a_limit(tmp_path):
    lines = b'{"type":"invoke","f":"write"}\n{"type":"ok"}\n'
    (tmp_path / "entries").write_bytes(gzip.compress(lines * 100_000) * 200)
    assert "memory limit" in check(tmp_path / "entries", "cas-register", memory_mb=20).reason
    (tmp_path / "blanks").write_bytes(gzip.compress(b" " * 10_000_000) * 1000)
    assert "time limit" in check(tmp_path / "blanks", "cas-register", seconds=0.1).reason


def test_a_hard_key_does_not_hide_a_broken_one(monkeypatch):
    monkeypatch.setattr(keys, "_LEAST_SHARE_S", 0.1)
    easy = [{**event, "key": key} for key in range(600) for event in history("99 does add 1")]
    hard = [{**event, "key": "hard"} for event in ENDLESS]
    broken = [{**event, "key": "broken"} for event in history("99 does never")]
    judgement = check(hard + easy + broken, Model((), in_order), seconds=60)
    assert judgement.findings[0].operations[0].key == "broken"
    assert check(hard + easy, Model((), in_order), seconds=0.4).verdict == "unknown"
