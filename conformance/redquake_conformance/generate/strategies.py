"""Our grammar as Hypothesis strategies, in which Hypothesis makes and shrinks every choice."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from random import Random
from typing import TypeVar

from hypothesis import strategies

from redquake_conformance.execute.scans import SCANS
from redquake_conformance.generate.command_set import TYPED_GROUPS
from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.grammar import Syntax
from redquake_conformance.generate.naming import Naming
from redquake_conformance.generate.syntax import SYNTAXES
from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.story.fixtures import FIXTURES
from redquake_conformance.story.steps import LAST_DUMP, Words, about, keys_of
from redquake_conformance.target.safety import refusal
from redquake_conformance.target.target import Target
from redquake_core.errors import UsageError
from redquake_reference.engine import Flag
from redquake_reference.engine.profiles import NEWEST, Profile, profile_named
from redquake_worlds.external.address import Address

T = TypeVar("T")

DATA_GROUPS = [*(g for g in TYPED_GROUPS if g not in ("bloom", "throttle")), "generic"]

# Draws must not turn on a server's answers or on the time, or saved examples would not replay.
_NOW_MS = 4_000_000_000_000
_PERCENT = strategies.integers(0, 99)


def commands(*names: str, profile: str | None = None) -> strategies.SearchStrategy[Words]:
    """Commands on data, each a tuple of bytes, with edge values and now and then a mistake.

    `names` are groups, such as "list", or commands, such as "LPUSH"; with none, all are drawn.
    Keys are named after the group that they are meant for: `k1:list`, `k2:list`, `k1:hash`.
    None of the commands blocks, or reaches beyond its own keys.
    """
    own = profile_named(profile) if profile else NEWEST
    return commands_among(syntaxes_named(names, own), own, {})


def syntaxes_named(names: Collection[str], profile: Profile) -> list[Syntax]:
    offered = [
        syntax
        for syntax in SYNTAXES
        if syntax.entry.group in DATA_GROUPS and profile.is_among(syntax.versions)
        if Flag.BLOCKS not in syntax.entry.flags and syntax.name not in SCANS
        if _names_a_key(syntax, profile)
    ]
    chosen: dict[Syntax, None] = {} if names else dict.fromkeys(offered)
    for name in names:
        # SET is a command, and set is a group.
        named = [each for each in offered if each.entry.group == name] or [
            each for each in offered if each.name == str(name).upper()
        ]
        if not named:
            raise UsageError(
                f"{name!r} is neither a command on data that does not block, "
                f"nor one of the groups {', '.join(DATA_GROUPS)}"
            )
        chosen |= dict.fromkeys(named)
    return list(chosen)


def commands_among(
    syntaxes: Sequence[Syntax], profile: Profile, lacking: Mapping[str, set[str]]
) -> strategies.SearchStrategy[Words]:
    """`lacking` has the options to leave out, by command."""
    groups = tuple(dict.fromkeys(syntax.entry.group for syntax in syntaxes))
    shared_server = Target(Address.loopback(0), disposable=False, databases=[0])  # never reached

    @strategies.composite
    def drawn(draw: strategies.DrawFn) -> Words | None:
        syntax = syntaxes[draw(strategies.integers(0, len(syntaxes) - 1))]
        own = groups if syntax.entry.group == "generic" else (syntax.entry.group,)
        command, options = syntax.sample(_ShrinkingDraw(draw, profile, own))
        is_safe = refusal(command, shared_server) is None and LAST_DUMP not in command
        return command if is_safe and options.isdisjoint(lacking.get(syntax.name, ())) else None

    return drawn().filter(bool).map(lambda command: command or ())


def _names_a_key(syntax: Syntax, profile: Profile) -> bool:
    model, keys = _model_of(profile, (syntax.entry.group,))
    draw = Draw(Random(0), model, b"", [0], Naming(keys))
    draw.fault_rate = 0
    return bool(keys_of(syntax.sample(draw)[0]))


@cache
def _model_of(profile: Profile, groups: tuple[str, ...]) -> tuple[Model, list[bytes]]:
    """Two keys for each group. What they hold here only steers the draws."""
    model, keys = Model(0, profile), []
    for group in [each for each in groups if each != "generic"] or ["string"]:
        for key in (b"k%d:%b" % (number, group.encode()) for number in (1, 2)):
            keys.append(key)
            for line in FIXTURES[group]:
                model.predict(0, about(key, line), _NOW_MS)
    return model, keys


class _Percentages(Random):
    def __init__(self, draw: Callable[[], int]) -> None:
        super().__init__(0)
        self._draw = draw

    def random(self) -> float:
        return self._draw() / 100


class _ShrinkingDraw(Draw):
    """The least choice is the plainest: no option, no fault, and the first of each menu."""

    def __init__(self, draw: strategies.DrawFn, profile: Profile, groups: tuple[str, ...]) -> None:
        self._draw: strategies.DrawFn | None = None
        model, keys = _model_of(profile, groups)
        super().__init__(_Percentages(lambda: draw(_PERCENT)), model, b"", [0], Naming(keys))
        self._draw = draw
        self.edge_rate, self.fault_rate, self.option_rate, self.big_rate = 0.1, 0.02, 0.4, 0.03

    def between(self, low: int, high: int) -> int:
        if self._draw is None or high <= low:
            return low
        return low + self._draw(strategies.integers(0, high - low))

    def chance(self, probability: float) -> bool:
        return probability > 0 and self.between(0, 99) >= 100 * (1 - probability)

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def mix(self, usual: Sequence[T], edges: Sequence[T] = (), faults: Sequence[T] = ()) -> T:
        luck = (100 - self.between(0, 99)) / 100 if edges or faults else 1.0
        if faults and luck <= self.fault_rate:
            return self.pick(faults)
        return self.pick(edges if edges and luck <= self.fault_rate + self.edge_rate else usual)
