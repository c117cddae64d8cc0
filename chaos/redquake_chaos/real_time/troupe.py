"""Plays several stories at once. They mostly sleep, so threads will do."""

import math
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice

from redquake_chaos.prompter import Prompter
from redquake_chaos.recorder import Recording
from redquake_chaos.stage import Stage
from redquake_checkers.judgement import Judgement
from redquake_core.chaos import ChaosStory, is_of_kind

_MOST_CORES = 4  # one interpreter relays for every play, and can keep no more busy
_POLL_S = 0.1


@dataclass(frozen=True)
class Played:
    story: ChaosStory
    recording: Recording
    judgement: Judgement
    seconds: float  # with starting its nodes and clearing them away

    def shows(self, anomaly: str) -> bool:
        return any(is_of_kind(found.anomaly, anomaly) for found in self.judgement.findings)


class Troupe:
    def __init__(self, stage: Stage, cores: int, goes_on: Callable[[], bool]) -> None:
        """`goes_on` is asked often while stories play."""
        self.stage = stage
        self.size = min(cores, _MOST_CORES) * stage.world.plays_a_core(stage.scenario.system)
        self.goes_on = goes_on

    def play(
        self,
        stories: Iterable[ChaosStory],
        *,
        hurries: Callable[[], bool] = lambda: False,
        stop_s: float = math.inf,
    ) -> Generator[Played, None, None]:
        """Give each as it ends. A story is taken only when it can start, so it may be made then.

        Stories skip to their ending once it `hurries`, and are dropped at `stop_s` by the monotonic
        clock. Closing the generator drops them too, and waits until they are cleared away.
        """
        stories = iter(stories)
        prompter = Prompter()
        playing: dict[Future[Recording], tuple[ChaosStory, float]] = {}
        with ThreadPoolExecutor(self.size, "redquake-play") as threads:
            try:
                while self.goes_on() and time.monotonic() < stop_s:
                    prompter.hurry = hurries()
                    for story in islice(stories, self.size - len(playing)):
                        begun = threads.submit(self.stage.play, story, prompter)
                        playing[begun] = story, time.monotonic()
                    if not playing:
                        return
                    for ended in wait(playing, _POLL_S, FIRST_COMPLETED).done:
                        recording, (story, began_s) = ended.result(), playing.pop(ended)
                        seconds = time.monotonic() - began_s
                        yield Played(story, recording, self.stage.judge(recording), seconds)
            finally:
                prompter.stop = True
