"""Shrinks a failing list of steps, for conformance and for chaos in every world.

It keeps only candidates that it has seen fail, so a flaky world can cost it steps but never its
finding, and it ends on time.
"""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

Step = TypeVar("Step", bound=Hashable)

SHRINK_SECONDS = 20.0


def reduce(
    steps: Sequence[Step],
    fails: Callable[[list[Step]], bool],
    *,
    simpler: Callable[[Step], Iterable[Sequence[Step]]] = lambda step: (),
    rewrites: Callable[[list[Step]], Iterable[list[Step]]] = lambda steps: (),
    order: Callable[[Step], Any] | None = None,
    seconds: float = SHRINK_SECONDS,
) -> list[Step]:
    """Return the shortest, plainest version of `steps` found that still `fails`.

    `simpler` offers what may stand in for one step: a plainer step, or a burst opened into many.
    `rewrites` offers plainer versions of the whole list, for changes that span steps. With
    `order`, neighbours are swapped towards it. Each offer must be a step towards some end.
    """
    reduction = _Reduction(list(steps), fails, time.monotonic() + seconds)
    passes: list[Callable[[], bool]] = [
        reduction.delete_chunks,
        lambda: reduction.rewrite(rewrites),
        lambda: reduction.simplify(simpler),
        reduction.delete_pairs,
    ]
    if order is not None:
        passes.append(lambda: reduction.swap(order))
    try:
        while sum(shrink() for shrink in passes):
            pass
    except _OutOfTime:
        pass
    return reduction.best


class _OutOfTime(Exception):
    pass


class _Reduction(Generic[Step]):
    """The best list so far. Each pass says whether it improved on it."""

    MAX_STEPS_FOR_PAIRS = 24

    def __init__(
        self, steps: list[Step], fails: Callable[[list[Step]], bool], deadline_s: float
    ) -> None:
        self.best = steps
        self._fails = fails
        self._deadline_s = deadline_s
        self._tried = {tuple(steps)}

    def _adopt(self, candidate: list[Step]) -> bool:
        key = tuple(candidate)
        if not candidate or key in self._tried:
            return False
        if time.monotonic() > self._deadline_s:
            raise _OutOfTime
        self._tried.add(key)
        if not self._fails(candidate):
            return False
        self.best = candidate
        return True

    def _adopt_first(self, candidates: Iterable[list[Step]]) -> bool:
        return any(self._adopt(candidate) for candidate in candidates)

    def _spliced(self, start: int, end: int, middle: Sequence[Step] = ()) -> list[Step]:
        return [*self.best[:start], *middle, *self.best[end:]]

    def delete_chunks(self) -> bool:
        before = len(self.best)
        size = before
        while size > 1:
            size = (size + 1) // 2
            end = len(self.best)
            while end > 0:
                start = max(0, end - size)
                self._adopt(self._spliced(start, end))
                end = start
        return len(self.best) < before

    def delete_pairs(self) -> bool:
        """Some steps only go together: MULTI and EXEC, or a fault and its healing."""

        def without_two() -> Iterator[list[Step]]:
            for second in reversed(range(len(self.best))):
                for first in reversed(range(second)):
                    yield self._spliced(first, second + 1, self.best[first + 1 : second])

        return len(self.best) <= self.MAX_STEPS_FOR_PAIRS and self._adopt_first(without_two())

    def simplify(self, simpler: Callable[[Step], Iterable[Sequence[Step]]]) -> bool:
        improved = False
        index = 0
        while index < len(self.best):
            length = len(self.best)
            offers = simpler(self.best[index])
            if not self._adopt_first(self._spliced(index, index + 1, offer) for offer in offers):
                index += 1
            elif len(self.best) > length:
                return True  # a burst was opened: deleting comes before polishing
            else:
                improved = True
        return improved

    def rewrite(self, rewrites: Callable[[list[Step]], Iterable[list[Step]]]) -> bool:
        improved = False
        while self._adopt_first(rewrites(self.best)):
            improved = True
        return improved

    def swap(self, order: Callable[[Step], Any]) -> bool:
        improved = False
        for index in range(len(self.best) - 1):
            first, second = self.best[index : index + 2]
            if order(second) < order(first):
                improved |= self._adopt(self._spliced(index, index + 2, (second, first)))
        return improved
