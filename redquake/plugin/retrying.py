"""The stories with which a test last failed. They are in pytest's cache, as plain story files."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from redquake_chaos.execute.setup import Setup
from redquake_chaos.replay import replay
from redquake_core.chaos import ChaosFinding, ChaosResult, ChaosStory
from redquake_core.errors import UsageError
from redquake_core.steps import Fault, Reshard
from redquake_core.story import Story, read_story
from redquake_core.verdict import Outcome

TRIED_FIRST = "This story failed on an earlier run, so it was tried first."

_MOST_STORIES = 10


class SavedStories:
    """They only ever save time, so a cache that cannot be read or written is no error."""

    def __init__(self, cache: Path | None, *identity: str) -> None:
        self._cache = cache
        self._name = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]

    def __iter__(self) -> Iterator[Story]:
        for path in self._paths():
            with suppress(UsageError):
                yield read_story(path)

    def replace_with(self, stories: Iterable[bytes]) -> None:
        with suppress(OSError):
            for path in self._paths():
                path.unlink(missing_ok=True)
            for path, story in zip(self._paths(), stories, strict=False):
                path.write_bytes(story)

    def _paths(self) -> Iterator[Path]:
        if self._cache is not None:
            yield from (self._cache / f"{self._name}-{n}.json" for n in range(_MOST_STORIES))


def failing_again(setup: Setup, stories: Iterable[Story]) -> Outcome[ChaosResult] | None:
    for story in stories:
        if isinstance(story, ChaosStory) and _could_be_drawn(setup, story):
            with suppress(UsageError):  # if the code is at fault, the search will say so too
                outcome = replay(setup, story)
                if failures_in(outcome.result):
                    outcome.result.notes.insert(0, TRIED_FIRST)
                    return outcome
    return None


def failures_in(result: ChaosResult) -> list[ChaosFinding]:
    """The findings that fail a test, whatever else a search might find."""
    return [each for each in result.findings if not result.expects(each.anomaly)]


def _could_be_drawn(setup: Setup, story: ChaosStory) -> bool:
    """The scenario may since have given up a fault, or a client."""
    faults = {step.kind for step in story.steps if isinstance(step, Fault | Reshard)}
    scenario = setup.scenario
    is_of_it = (story.scenario, story.settings.clients) == (scenario.name, scenario.clients)
    return is_of_it and faults <= set(setup.faults)
