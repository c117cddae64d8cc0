"""A worker's jobs, to scale: when each was enqueued, due and done, beside the faults."""

from collections import defaultdict
from dataclasses import dataclass

import msgspec

from redquake_checkers.jobs import DONE, ENQUEUE, WAIT
from redquake_core.history import NS_PER_MS, spoken_time
from redquake_reports.drawings.activity import Activity, Entry, Stretch
from redquake_reports.drawings.axes import Axis, time_axis
from redquake_reports.drawings.chart import lane_name

_MOST_JOBS = 30
_MOST_FAULTS = 20
_MOST_RUNS = 5


class _Record(msgspec.Struct):
    host: str = ""
    kind: str = ""
    value: object = None


class _Waited(msgspec.Struct):
    undone: dict[str, object]
    delay_ms: int = 0


@dataclass(frozen=True)
class Row:
    """Places are in percent."""

    name: str
    tone: str
    start: float
    end: float
    marks: list[tuple[str, float]]  # each one's kind and place
    words: str


@dataclass(frozen=True)
class JobsChart:
    time: Axis
    faults: list[Row]
    jobs: list[Row]
    left_out: int  # of jobs and faults


def draw_jobs(activity: Activity) -> JobsChart | None:
    """None if the history is not of workers."""
    enqueues = [each for each in activity.operations if each[0].f == ENQUEUE]
    if not enqueues:
        return None
    try:
        waited, runs = _waited(activity), _runs(activity)
    except msgspec.ValidationError:  # a user's own operations have these names
        return None
    if not waited and not runs:
        return None
    waited = waited or _Waited({})
    end_ns = max(activity.last.time, NS_PER_MS)
    jobs = [_job(invoke, end, runs, waited, end_ns) for invoke, end in enqueues]
    kept = sorted(range(len(jobs)), key=lambda at: jobs[at].tone == "passed")[:_MOST_JOBS]
    faults = [_fault(each, end_ns) for each in activity.faults[:_MOST_FAULTS]]
    return JobsChart(
        time=time_axis(0, end_ns / NS_PER_MS),
        faults=faults,
        jobs=[jobs[at] for at in sorted(kept)],
        left_out=len(jobs) - len(kept) + len(activity.faults) - len(faults),
    )


def _waited(activity: Activity) -> _Waited | None:
    ends = [end for _, end in activity.operations if end.f == WAIT and end.type == "ok"]
    return msgspec.json.decode(ends[-1].value, type=_Waited) if ends else None


def _runs(activity: Activity) -> dict[str, list[tuple[int, str]]]:
    """When each job was done, and by whom."""
    runs = defaultdict(list)
    for entry in activity.effects:
        record = msgspec.json.decode(entry.value, type=_Record)
        if record.kind == DONE:
            runs[str(record.value)].append((entry.time, lane_name(record.host)))
    return dict(runs)


def _job(
    invoke: Entry, end: Entry, runs: dict[str, list[tuple[int, str]]], waited: _Waited, end_ns: int
) -> Row:
    job = str(msgspec.json.decode(end.value))
    done = runs.get(job, [])
    how = {"ok": "enqueued", "fail": "refused", "info": "perhaps enqueued"}[end.type]
    events = [("enqueued", invoke.time, f"{how} at {spoken_time(end.time)}")]
    if waited.delay_ms and end.type == "ok":
        due_ns = end.time + waited.delay_ms * NS_PER_MS
        events.append(("due", due_ns, f"due by {spoken_time(due_ns)}"))
    for number, (time_ns, worker) in enumerate(done[:_MOST_RUNS]):
        kind = "again" if number else "done"
        events.append((kind, time_ns, f"{kind} by {worker} at {spoken_time(time_ns)}"))
    more = [f"{len(done):,} times in all"] if len(done) > _MOST_RUNS else []
    tone = "warning" if len(done) > 1 else "passed" if done else "quiet"
    if job in waited.undone:
        tone = "failed"
        events.append(("lost", end_ns, f"still not done at {spoken_time(end_ns)}"))
    elif not done:
        more = ["not done"]
    marks = [(kind, _percent(time_ns, end_ns)) for kind, time_ns, _ in events if time_ns <= end_ns]
    words = ", ".join([*(words for *_, words in events), *more])
    return Row(f"job {job}", tone, marks[0][1], marks[-1][1], marks, words)


def _fault(fault: Stretch, end_ns: int) -> Row:
    start, end = fault.start.time, (fault.end or fault.start).time
    when = spoken_time(start) + (f" to {spoken_time(end)}" if fault.end else "")
    words = f"{', '.join(map(lane_name, fault.hosts))} at {when}".strip()
    return Row(fault.kind, "warning", _percent(start, end_ns), _percent(end, end_ns), [], words)


def _percent(time_ns: int, end_ns: int) -> float:
    return round(100 * time_ns / end_ns, 2)
