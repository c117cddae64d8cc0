"""Searches in this process, with no shrinking, for tests and benchmarks."""

from collections.abc import Iterator, Sequence

from redquake_chaos.execute.opening import executor_for
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Run, Setup
from redquake_chaos.explore.random_stories import RandomStories
from redquake_chaos.explore.search import Search
from redquake_chaos.explore.strategy import Strategy
from redquake_chaos.explore.sweep.strategy import Sweep
from redquake_core.budget import Budget
from redquake_core.chaos import ChaosStory


def explored(
    setup: Setup, budget: Budget, seed: int = 1, strategies: Sequence[Strategy] = ()
) -> Search:
    """It ends with the first story that fails."""
    executor = executor_for(setup, ProcessPool(jobs=1))
    executor.work_after_failure = 0
    search = Search(executor, seed, strategies=strategies)
    search.explore(budget)
    return search


def first_failure(setup: Setup, runs: int = 500, seed: int = 1) -> Run | None:
    candidates = explored(setup, Budget(1, runs), seed).candidates
    return next((each[0] for each in candidates.values()), None)


def runs_of(sweep: Sweep, setup: Setup) -> Iterator[Run]:
    """With no other strategy beside it, until it has nothing left to try."""
    while story := sweep.propose():
        run = setup.run(story)
        sweep.learn(run, story)
        yield run


def random_stories(setup: Setup, seed: str, count: int) -> list[ChaosStory]:
    executor = executor_for(setup, ProcessPool(jobs=1))
    strategy = RandomStories(executor, seed)
    return [strategy.propose() for _ in range(count)]
