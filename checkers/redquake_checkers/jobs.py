"""Jobs that were accepted and never done, done twice, or done and never enqueued.

Producers `enqueue` numbers, and workers record each as "done". Once all has healed, a last client
does one `wait`, whose value says how long nothing happened and which keys still hold each job.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from redquake_checkers.delivery.promises import Promise
from redquake_checkers.judgement import Judgement
from redquake_checkers.values import show
from redquake_checkers.witness import listed
from redquake_core.check import CheckFinding, WitnessOperation
from redquake_core.history import EFFECT, NEMESIS, NS_PER_MS, Event, spoken_time
from redquake_core.text import counted

ENQUEUE = "enqueue"
WAIT = "wait"
DONE = "done"
NO_JOB_DONE = "no job was done"

_Operation = tuple[Event, Event]  # its invocation and its completion


class Jobs:
    """What a history says of them. It may still be growing."""

    def __init__(self, history: Sequence[Event]) -> None:
        self.enqueues: dict[str, _Operation] = {}  # by a job's text, so 4 and "4" are one
        self.runs: defaultdict[str, list[Event]] = defaultdict(list)
        self.wait: _Operation | None = None
        self.last_accepted_ns = self.last_first_run_ns = 0
        self._history = history
        self._read = 0
        self._invoked: dict[int | str, Event] = {}
        self.catch_up()

    def catch_up(self) -> None:
        for event in self._history[self._read :]:
            if event.type == "invoke":
                self._invoked[event.process] = event
            elif is_done(event):
                runs = self.runs[str(event.value["value"])]
                self.last_first_run_ns = self.last_first_run_ns if runs else event.time
                runs.append(event)
            elif event.f == ENQUEUE:
                self.enqueues[str(event.value)] = self._invoked[event.process], event
                self.last_accepted_ns = event.time
            elif event.f == WAIT and event.type == "ok":
                self.wait = self._invoked[event.process], event
        self._read = len(self._history)

    @property
    def undone(self) -> list[str]:
        """Of those that were accepted."""
        accepted = (job for job, (_, end) in self.enqueues.items() if end.type == "ok")
        return [job for job in accepted if job not in self.runs]

    @property
    def repeated(self) -> list[str]:
        return [job for job, runs in self.runs.items() if len(runs) > 1 and job in self.enqueues]


def is_done(event: Event) -> bool:
    return event.process == NEMESIS and event.f == EFFECT and event.value["kind"] == DONE


def check_jobs(history: Sequence[Event], promise: Promise) -> Judgement:
    jobs = Jobs(history)
    has_fault = any(each.process == NEMESIS and "phase" in (each.value or ()) for each in history)
    if not jobs.runs and not has_fault:
        return Judgement.unknown(NO_JOB_DONE)
    findings = list(_never_enqueued(jobs))[:1]
    if promise != "at-least-once" and jobs.repeated:
        findings.append(_duplicate(jobs))
    if promise != "at-most-once" and jobs.wait and jobs.wait[1].value["undone"]:
        findings.append(_lost(jobs, *jobs.wait))
    if not findings and not jobs.runs:
        return Judgement.unknown(NO_JOB_DONE)
    if not findings and not jobs.wait:
        return Judgement.unknown("the story ended before the workers had")
    return Judgement.of(findings)


def _never_enqueued(jobs: Jobs) -> Iterator[CheckFinding]:
    for job, (run, *_) in jobs.runs.items():
        if job not in jobs.enqueues:
            cause = "which is no job that `enqueue` was given"
        elif jobs.enqueues[job][1].type == "fail":
            cause = "though its enqueue was refused"
        else:
            continue
        sentence = f"{_worker(run).capitalize()} recorded {show(run.value['value'])} as done"
        yield CheckFinding(
            anomaly="never-sent",
            sentences=[f"{sentence}, {cause}."],
            operations=[],
            culprit=run.index,
        )


def _duplicate(jobs: Jobs) -> CheckFinding:
    job = min(jobs.repeated, key=lambda job: jobs.runs[job][1].index)
    invoke, completion = jobs.enqueues[job]
    runs = [f"by {_worker(run)} at {spoken_time(run.time)}" for run in jobs.runs[job][:2]]
    return CheckFinding(
        anomaly="duplicate",
        sentences=[
            f"Job {job} was enqueued once, in #{invoke.index}.",
            f"It was done {runs[0]}, and again {runs[1]}.",
        ],
        operations=[_witness(invoke, completion)],
        culprit=jobs.runs[job][1].index,
    )


def _lost(jobs: Jobs, wait: Event, waited: Event) -> CheckFinding:
    (job, keys), *others = waited.value["undone"].items()
    invoke, completion = jobs.enqueues[job]
    calm = spoken_time(waited.value["calm_ms"] * NS_PER_MS)
    sentences = [
        f"Job {job} was accepted in #{invoke.index}.",
        f"It was still not done after {calm} with no fault, and with no other job to do.",
    ]
    if keys:
        holders = f"{'key' if len(keys) == 1 else 'keys'} {listed([show(key) for key in keys])}"
        sentences.append(f"It is still in the {holders}.")
    else:
        sentences.append("The keys could not be read." if keys is None else "No key holds it.")
    if others:
        sentences.append(f"{counted(len(others), 'other job')} went undone too.")
    operations = [_witness(invoke, completion), _witness(wait, waited)]
    return CheckFinding(
        anomaly="lost", sentences=sentences, operations=operations, culprit=wait.index
    )


def _worker(run: Event) -> str:
    return str(run.value["host"]).replace("-", " ")


def _witness(invoke: Event, completion: Event) -> WitnessOperation:
    assert completion.type != "invoke"
    return WitnessOperation(
        index=invoke.index,
        completion_index=completion.index,
        process=invoke.process,
        type=completion.type,
        f=invoke.f,
        value=completion.value,
    )
