"""What a model must say about itself to be checked."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from typing import Any

from redquake_checkers.entry import Entry
from redquake_checkers.judgement import Judgement
from redquake_checkers.limits import Limits
from redquake_checkers.operations import Operation


@dataclass(frozen=True, slots=True)
class Settings:
    initial: Any
    consistency: str
    limits: Limits
    terms: Mapping[str, Any]  # a value for each of the checker's terms
    nemesis: list[tuple[int, Entry]] = field(default_factory=list)  # each with its line


@dataclass(frozen=True, slots=True)
class Shape:
    """What an operation's value must be."""

    fits: Callable[[Any], bool]
    wanted: str


@dataclass(frozen=True, slots=True)
class Term:
    """A part of a model's promise that the user sets, such as a rate."""

    shape: Shape
    default: Any = None  # None if it must be given


@dataclass(frozen=True, kw_only=True)
class Checker:
    judge: Callable[[list[Operation], Settings], Judgement]  # one key's operations, one or more ok
    shapes: Mapping[str | None, Shape | None] | None  # for each known `f`; None knows any
    queries: Container[str | None] = ()  # those whose value is in the completion
    reads: Callable[[Operation], bool] = lambda query: True  # a transaction might only write
    observers: Container[str | None] = ()  # updates whose success says something of the state
    valueless: Container[str | None] = ()  # those whose value is not judged
    value_optional: Container[str | None] = ()  # those for which nil is the usual argument
    reads_every_value: bool = False  # of invocations and of completions alike
    needs_clock: bool = False
    needs_order: bool = True  # whether the order of different processes' entries matters
    initial: Shape | None = None  # None if the model takes no initial value
    terms: Mapping[str, Term] = field(default_factory=dict)
    tells_pairs: bool = True  # whether the shapes tell `[key value]` from a list of two
    transactional: bool = False  # then it takes a consistency level, and is never split by key


ANYTHING = Shape(lambda value: True, "any value")
FLAG = Shape(lambda value: type(value) is bool, "true or false")
COUNT = Shape(lambda value: type(value) is int and value >= 0, "a whole number, 0 or more")
