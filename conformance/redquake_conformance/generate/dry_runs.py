"""What the model alone tells of a systematic case, so that many cases can share a run."""

from collections.abc import Iterable, Iterator, Sequence

from redquake_conformance.generate.effects import EffectCase, Setting
from redquake_conformance.generate.pairs import Case
from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.story.steps import EMPTY_KEY, Words, may_write
from redquake_conformance.target.target import Target
from redquake_reference.engine import Wait

_MOST_MODELS = 64


def loses_track(commands: Iterable[Words], target: Target) -> bool:
    """Whether Redis leaves their effect open, so that nothing more in their run can be judged."""
    model, now_ms = Model(target.address.database, target.profile), target.clock.now_ms()
    return any(model.predict(0, command, now_ms).lost_track for command in commands)


class KeySharing:
    """Most cases read or fail, and making keys and reading them back is most of their cost."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._models: dict[tuple[Words, ...], Model] = {}  # by the commands that made their keys

    def numbers(self, cases: Sequence[Case | EffectCase]) -> Iterator[int]:
        """Cases that get the same number have the same keys."""
        shared: dict[tuple[Words, ...], int] = {}
        for number, case in enumerate(cases):
            yield shared.setdefault(case.setup, number) if self._changes_nothing(case) else number

    def _changes_nothing(self, case: Case | EffectCase) -> bool:
        command, entry = case.command, case.syntax.entry
        if isinstance(case, EffectCase):
            return not may_write(command) and case.audience.setting is not Setting.TRACKED
        if EMPTY_KEY in command or entry.group == "scripting":
            return False
        if not (may_write(command) and entry.takes(len(command))):
            return True
        setup, now_ms = case.setup, self._target.clock.now_ms()
        if (model := self._models.pop(setup, None)) is None:
            model = Model(self._target.address.database, self._target.profile)
            for words in setup:
                model.predict(0, words, now_ms)
        changes = model.engine.changes
        waits = isinstance(model.predict(0, command, now_ms).reply, Wait)
        if waits or model.engine.changes != changes:
            return False
        if len(self._models) == _MOST_MODELS:
            del self._models[next(iter(self._models))]
        self._models[setup] = model
        return True
