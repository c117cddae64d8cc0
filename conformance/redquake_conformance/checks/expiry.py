"""Each command meets keys and fields that are about to expire, and those that just have."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property

from redquake_conformance.checks.check import Search
from redquake_conformance.checks.run_check import RunCheck
from redquake_conformance.generate.deadlines import ExpiryCase, expiry_batches
from redquake_conformance.generate.dry_runs import loses_track
from redquake_conformance.generate.varied_forms import suffixed
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.story.steps import PING, Setup, Step, Words

_LEAST_LIFETIME_MS, _MOST_LIFETIME_MS = 50, 800
_FEW_CASES = 5


class Expiry(RunCheck):
    """A run that a deadline falls into is not judged, so we run it again with a later one."""

    name = "expiry"
    weight = 22.0

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._lifetime_ms = _LEAST_LIFETIME_MS
        self._compared = 0
        self._cases_given_up = 0

    @cached_property
    def _batches(self) -> deque[list[ExpiryCase]]:
        return deque(expiry_batches(self.search.command_set))

    @property
    def has_work(self) -> bool:
        return bool(self._batches)

    @property
    def compared(self) -> int:
        """A run that was not judged has compared only what came before its deadline."""
        return self._compared

    @property
    def notes(self) -> list[str]:
        note = f"Cases of expiry that could not be judged: {self._cases_given_up:,}."
        return [note] if self._cases_given_up else []

    def take_turn(self) -> None:
        cases, lifetime_ms = self._batches.popleft(), self._lifetime_ms
        timed = (case.lasting(lifetime_ms) for case in cases)
        sure = [case for case in timed if not loses_track([*case.setup, *case.before], self.target)]
        with self.new_run(ReadBack.NONE) as run:
            run.execute(self._steps(sure, lifetime_ms))
        if run.differences and len(cases) > _FEW_CASES:  # one may hide the others
            self._batches += [cases[::2], cases[1::2]]
        if run.judged:
            self._compared += len(run.steps) if sure else 0
            self._lifetime_ms = max(_LEAST_LIFETIME_MS, lifetime_ms * 3 // 4)
        elif lifetime_ms < _MOST_LIFETIME_MS:
            self._lifetime_ms = min(_MOST_LIFETIME_MS, 2 * lifetime_ms)
            self._batches.appendleft(cases)
        else:
            self._cases_given_up += len(cases)

    def _steps(self, cases: Sequence[ExpiryCase], lifetime_ms: int) -> Iterator[Step]:
        def own(number: int, commands: Sequence[Words]) -> Iterator[Words]:
            return (suffixed(command, b":%d%b" % (number, self.tag)) for command in commands)

        # Short exchanges tell more exactly when the target saw each command.
        for number, case in enumerate(cases):
            for at, words in enumerate(own(number, case.setup), 1):
                yield Setup(0, words, pipelined=at < len(case.setup))
        for number, case in enumerate(cases):
            yield from (Step(0, words, pipelined=True) for words in own(number, case.before))
        yield Step(0, PING, gap_ms=2 * lifetime_ms)  # as clear of the deadline as we were before
        for number, case in enumerate(cases):
            yield from (Step(0, words, pipelined=True) for words in own(number, case.after))
