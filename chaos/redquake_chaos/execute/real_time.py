"""Plays several stories at once. They mostly sleep, so threads will do."""

import math
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice

from redquake_chaos.execute.cancellation import Cancellation
from redquake_chaos.execute.setup import Setup
from redquake_chaos.recording import Recording
from redquake_checkers.judgement import Judgement
from redquake_core.chaos import ChaosStory, is_of_kind

_MOST_CORES = 4  # one interpreter relays for every run, and can keep no more busy
_POLL_S = 0.1


@dataclass(frozen=True)
class Run:
    story: ChaosStory
    recording: Recording
    judgement: Judgement
    seconds: float  # with starting its nodes and clearing them away

    def shows(self, anomaly: str) -> bool:
        return any(is_of_kind(found.anomaly, anomaly) for found in self.judgement.findings)


class ThreadPool:
    def __init__(self, setup: Setup, cores: int, goes_on: Callable[[], bool]) -> None:
        """`goes_on` is asked often while stories run."""
        self.setup = setup
        self.size = min(cores, _MOST_CORES) * setup.world.runs_a_core(setup.scenario.system)
        self.goes_on = goes_on

    def run(
        self,
        stories: Iterable[ChaosStory],
        *,
        hurries: Callable[[], bool] = lambda: False,
        stop_s: float = math.inf,
    ) -> Generator[Run, None, None]:
        """Give each as it ends. A story is taken only when it can start, so it may be made then.

        Stories skip to their ending once it `hurries`, and are dropped at `stop_s` by the monotonic
        clock. Closing the generator drops them too, and waits until they are cleared away.
        """
        stories = iter(stories)
        cancellation = Cancellation()
        running: dict[Future[Recording], tuple[ChaosStory, float]] = {}
        with ThreadPoolExecutor(self.size, "redquake-play") as threads:
            try:
                while self.goes_on() and time.monotonic() < stop_s:
                    cancellation.hurry = hurries()
                    for story in islice(stories, self.size - len(running)):
                        begun = threads.submit(self.setup.record, story, cancellation)
                        running[begun] = story, time.monotonic()
                    if not running:
                        return
                    for ended in wait(running, _POLL_S, FIRST_COMPLETED).done:
                        recording, (story, began_s) = ended.result(), running.pop(ended)
                        seconds = time.monotonic() - began_s
                        yield Run(story, recording, self.setup.judge(recording), seconds)
            finally:
                cancellation.stop = True
