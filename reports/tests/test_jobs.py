from redquake_core.chaos import Evidence
from redquake_core.history import EFFECT, NEMESIS, NS_PER_MS, Event, encode_history
from redquake_reports.drawings.activity import read_activity
from redquake_reports.drawings.jobs import draw_jobs


def drawn(*events):
    history = [Event(at, ms * NS_PER_MS, *rest) for at, (ms, *rest) in enumerate(events)]
    return draw_jobs(read_activity(encode_history(history), Evidence()))


ENQUEUED = (0, 0, "invoke", "enqueue", 1), (10, 0, "ok", "enqueue", 1)


def done(time_ms, worker):
    return time_ms, NEMESIS, "info", EFFECT, {"host": worker, "kind": "done", "value": "1"}


def waited(value):
    return (900, 1, "invoke", "wait", "?"), (1000, 1, "ok", "wait", value)


def test_a_delayed_job_that_is_done_twice():
    runs = done(600, "worker-0"), done(800, "worker-1")
    (job,) = drawn(*ENQUEUED, *runs, *waited({"undone": {}, "delay_ms": 490})).jobs
    assert job.marks == [("enqueued", 0), ("due", 50), ("done", 60), ("again", 80)]
    assert job.words.endswith("done by worker 0 at 600 ms, again by worker 1 at 800 ms")


def test_other_operations_with_these_names_are_not_jobs():
    assert drawn(*ENQUEUED) is None
    assert drawn(*ENQUEUED, *waited(True)) is None
