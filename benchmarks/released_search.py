"""The released search, as a strategy of today's.

It learned nothing from its runs, so its stories are all there is to it. Its own code draws them,
in another process, and today's simulation runs them. Both searches thus meet the same bugs.
"""

import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from redquake_chaos.explore.strategy import Strategy
from redquake_core.chaos import ChaosStory

RELEASE = "b2cab01"

# Given a scenario and a batch's seed, it answers with the CPU time and the stories.
_DRAWING = """
import json, sys, time, msgspec
from redquake_chaos.batches import batch_stories
from redquake_chaos.catalogue import CATALOGUE
from redquake_chaos.drawing import draw_stories
from redquake_chaos.stage import Stage
from redquake_worlds.sim.world import SIM

stages = {each.name: Stage(each, SIM) for each in CATALOGUE}
print(json.dumps(list(stages)), flush=True)
for name, seed in map(json.loads, sys.stdin):
    began_s = time.process_time()
    stories = draw_stories(stages[name], seed, batch_stories(stages[name]))
    print(msgspec.json.encode([time.process_time() - began_s, stories]).decode(), flush=True)
"""


class Release:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self._requests, self._answers = process.stdin, process.stdout
        self._drawing_s = 0.0
        self.scenarios = msgspec.json.decode(self._answers.readline(), type=set[str])

    def cpu_s(self) -> float:
        """That of this process, and of all drawing so far."""
        return time.process_time() + self._drawing_s

    def draw(self, scenario: str, seed: str) -> list[ChaosStory]:
        self._requests.write(msgspec.json.encode([scenario, seed]) + b"\n")
        self._requests.flush()
        answer = self._answers.readline()
        seconds, stories = msgspec.json.decode(answer, type=tuple[float, list[ChaosStory]])
        self._drawing_s += seconds
        return stories


class ReleasedStories(Strategy):
    share = 1.0

    def __init__(self, release: Release, scenario: str, seed: int) -> None:
        self._release, self._scenario, self._seed = release, scenario, seed
        self._batches = 0
        self._drawn: deque[ChaosStory] = deque()

    def propose(self) -> ChaosStory:
        if not self._drawn:
            seed = f"{self._seed} {self._scenario} {self._batches}"
            self._drawn.extend(self._release.draw(self._scenario, seed))
            self._batches += 1
        return self._drawn.popleft()


@contextmanager
def released() -> Iterator[Release]:
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[1])
    with TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        roots = {str(each.parent) for each in Path(folder).glob("*/redquake_*")}
        with subprocess.Popen(
            [sys.executable, "-c", _DRAWING],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(roots)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as process:
            yield Release(process)
