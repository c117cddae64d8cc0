"""A job other than the first: it searches, and hands what differs to the first for triage."""

import math
import os
import queue
import signal
import threading
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from redquake_conformance.checks.check import Check, Search
from redquake_conformance.checks.schedule import Schedule
from redquake_conformance.generate.command_set import CommandSet
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import CRASH, Difference
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.story.steps import Step, Words
from redquake_conformance.tally import Tally
from redquake_conformance.target.target import Target
from redquake_conformance.triage.causes import Cause
from redquake_conformance.triage.reproducer import Reproducer, TargetDown
from redquake_conformance.triage.traits import Traits
from redquake_conformance.triage.triage import Triage
from redquake_core.budget import Budget
from redquake_core.collector import collecting_seldom
from redquake_core.errors import UsageError
from redquake_worlds.external.connection import Breakage, Broken
from redquake_worlds.external.memory import OutOfMemory


class Candidate(NamedTuple):
    """A difference, less the replies, which do not keep their meaning in another process."""

    mismatch: Mismatch
    culprit: Words
    client: int
    steps: Sequence[Step]
    prefix: bytes
    breakage: tuple[Breakage, str] | None
    output: Sequence[str]

    @classmethod
    def of(cls, found: Difference) -> "Candidate":
        actual = found.actual
        breakage = (actual.how, str(actual)) if isinstance(actual, Broken) else None
        where = (found.client, found.steps, found.prefix)
        return cls(found.mismatch, found.culprit, *where, breakage, found.output)

    def as_difference(self) -> Difference:
        actual = Broken(*self.breakage) if self.breakage else None
        found = Difference(self.mismatch, self.culprit, "a reply", actual, self.client)
        return replace(found, steps=self.steps, prefix=self.prefix, output=self.output)


class Report(NamedTuple):
    tally: Tally  # since the last report
    runs: int
    candidates: list[Candidate]
    failure: str = ""  # why the job has ended early


@dataclass(frozen=True)
class Order:
    spec: TargetSpec
    groups: Sequence[str]
    kinds: Sequence[type[Check]]
    seed: int
    share: tuple[int, int]
    learnt: dict[str, Any]
    unsent_options: dict[str, set[bytes]]


class _Forwarder(Triage):
    """Keeps each kind of difference for the first job: less and less often, if it recurs."""

    def __init__(self, reproducer: Reproducer, budget: Budget, groups: Sequence[str]) -> None:
        super().__init__(reproducer, budget, 0, groups)
        self.candidates: list[Candidate] = []
        self._met: Counter[Hashable] = Counter()

    def consider(self, candidate: Difference) -> None:
        kind = (Cause.of(replace(candidate, culprit=candidate.blamed)), Traits.of(candidate))
        self._met[kind] += 1
        if self._met[kind].bit_count() == 1 or candidate.mismatch == CRASH:
            self.candidates.append(Candidate.of(candidate))


class _UntilStopped(Budget):
    def __init__(self, stopped: threading.Event) -> None:
        super().__init__(math.inf)
        self._stopped = stopped

    @property
    def share_used(self) -> float:
        return float(self._stopped.is_set())


def work(order: Order, pipe: Connection) -> None:
    os.setpgid(0, 0)  # Ctrl-C goes to the first job, which stops us between runs
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    inbox: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    stopped = threading.Event()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while (news := pipe.recv()) is not None:
                inbox.put(news)
        stopped.set()

    threading.Thread(target=listen, daemon=True).start()
    inbox.put(order.learnt)
    with suppress(BrokenPipeError):
        try:
            with collecting_seldom(), open_target(order.spec) as target:
                _search(order, target, pipe, inbox, stopped)
        except (UsageError, OutOfMemory) as error:
            pipe.send(Report(Tally(), 0, [], str(error)))


def _search(
    order: Order,
    target: Target,
    pipe: Connection,
    inbox: queue.SimpleQueue[dict[str, Any]],
    stopped: threading.Event,
) -> None:
    budget = _UntilStopped(stopped)
    triage = _Forwarder(Reproducer(target), budget, order.groups)
    command_set = CommandSet(target, order.groups)
    search = Search(target, command_set, triage, budget, order.seed, lambda: False, lambda *_: None)
    search.share, search.tally.unsent_options = order.share, order.unsent_options

    def exchange() -> None:
        tally, search.tally = search.tally, Tally(unsent_options=search.tally.unsent_options)
        pipe.send(Report(tally, budget.runs_done, triage.candidates))
        triage.candidates, budget.runs_done = [], 0
        while not inbox.empty():
            vars(target).update(inbox.get())
            command_set.refresh()

    exchange()
    try:
        Schedule([kind(search) for kind in order.kinds], search).run(exchange)
    except TargetDown as down:
        triage.consider(down.difference)
    exchange()
