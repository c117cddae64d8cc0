"""The kinds of place in which code can keep an original, and how each is given another value."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import CellType, FunctionType
from typing import Any, Protocol

Swaps = Mapping[int, object]  # by the `id` of what each replaces
IsSought = Callable[[object], bool]


class Place(Protocol):
    def swap(self, swaps: Swaps) -> None: ...


def places_in(holder: Any, is_sought: IsSought) -> Iterator[Place]:
    """Those of a dict, a class and its methods, a function or a `partial`. Others have none."""
    if type(holder) is dict:
        yield from (_Entry(holder, key) for key, each in list(holder.items()) if is_sought(each))
    elif type(holder) is FunctionType:
        if any(map(is_sought, holder.__defaults__ or ())):
            yield _Defaults(holder)
        yield from places_in(holder.__kwdefaults__, is_sought)
        yield from (_Cell(cell) for cell in holder.__closure__ or () if is_sought(held_by(cell)))
    elif type(holder) is partial:
        if any(map(is_sought, (holder.func, *holder.args))):
            yield _Partial(holder)
        yield from places_in(holder.keywords, is_sought)
    elif issubclass(type(holder), type):
        for name, attribute in list(vars(holder).items()):
            if is_sought(member := unwrapped(attribute)):
                yield _ClassAttribute(holder, name)
            elif type(member) is FunctionType:
                yield from places_in(member, is_sought)


def unwrapped(attribute: Any) -> object:
    return attribute.__func__ if type(attribute) in (staticmethod, classmethod) else attribute


def held_by(cell: CellType) -> object:
    return None if cell == CellType() else cell.cell_contents


def _swapped(values: tuple[object, ...], swaps: Swaps) -> tuple[object, ...]:
    return tuple(swaps.get(id(each), each) for each in values)


@dataclass(frozen=True, slots=True)
class _Entry:
    namespace: dict[object, object]
    name: object

    def swap(self, swaps: Swaps) -> None:
        if (key := id(self.namespace.get(self.name))) in swaps:
            self.namespace[self.name] = swaps[key]


@dataclass(frozen=True, slots=True)
class _ClassAttribute:
    owner: type
    name: str

    def swap(self, swaps: Swaps) -> None:
        if (key := id(unwrapped(vars(self.owner).get(self.name)))) in swaps:
            other: Any = swaps[key]
            is_function = isinstance(other, FunctionType)  # which would be given `self`
            setattr(self.owner, self.name, staticmethod(other) if is_function else other)


@dataclass(frozen=True, slots=True)
class _Defaults:
    """As in `def wait(clock=time.monotonic)`."""

    function: FunctionType

    def swap(self, swaps: Swaps) -> None:
        self.function.__defaults__ = _swapped(self.function.__defaults__ or (), swaps)


@dataclass(frozen=True, slots=True)
class _Cell:
    """As in a closure, or a dataclass's `field(default_factory=time.time)`."""

    cell: CellType

    def swap(self, swaps: Swaps) -> None:
        if (key := id(held_by(self.cell))) in swaps:
            self.cell.cell_contents = swaps[key]


@dataclass(frozen=True, slots=True)
class _Partial:
    """As in `partial(time.sleep, 1)`, which only unpickling can change."""

    bound: Any

    def swap(self, swaps: Swaps) -> None:
        function, *args = _swapped((self.bound.func, *self.bound.args), swaps)
        self.bound.__setstate__((function, tuple(args), self.bound.keywords, vars(self.bound)))
