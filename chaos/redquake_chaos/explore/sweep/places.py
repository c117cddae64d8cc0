"""Tells a client's commands apart by their place in what it was doing, and folds its loops."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from redquake_core.history import NS_PER_MS

WAIT_NS = 8 * NS_PER_MS  # longer than a round trip, so the client slept or blocked
SCRIPTS = frozenset({"EVAL", "EVALSHA", "FCALL"})  # their first argument says what they do

# A command that goes to one key more often than this is in a loop.
_MOST_AFTER_WAITS = 3
_MOST_IN_A_ROW = 100


class Sent(NamedTuple):
    position: int  # among the recording's commands
    time_ns: int
    receiver: str
    command: str
    argument: int


class Place(NamedTuple):
    path: tuple[Hashable, ...]  # the distinct commands so far, in order
    number: int  # among those of its name


def places_of(commands: Sequence[Sent], path: tuple[Hashable, ...] = ()) -> dict[int, Place]:
    """By position. Later turns of a loop have none, nor have copies that go to other nodes."""
    originals = list(_without_copies(commands))
    loops = _loops(originals)
    places: dict[int, Place] = {}
    numbers: Counter[str] = Counter()
    entered = set()
    for position, _, _, command, argument in originals:
        if (command, argument) in entered:
            continue
        if (command, argument) in loops:
            entered.add((command, argument))
        step = (command, argument) if command in SCRIPTS else command
        if step not in path:
            path += (step,)
        numbers[command] += 1
        places[position] = Place(path, numbers[command])
    return places


def places_in_background(commands: Sequence[Sent]) -> dict[int, Place]:
    """Outside any operation, as in a worker's loop, each wait begins a new piece of work."""
    places: dict[int, Place] = {}
    start = 0
    for end in range(1, len(commands) + 1):
        if end == len(commands) or commands[end].time_ns - commands[end - 1].time_ns > WAIT_NS:
            places |= places_of(commands[start:end], (commands[start - 1].command,) * (start > 0))
            start = end
    return places


def _without_copies(commands: Sequence[Sent]) -> Iterator[Sent]:
    """A copy goes at the same instant as its original, to a node that has not had it."""
    original: Sent | None = None
    reached: set[str] = set()
    for sent in commands:
        if (
            original is None
            or (sent.command, sent.argument) != (original.command, original.argument)
            or sent.receiver in reached
            or sent.time_ns != original.time_ns
        ):
            original, reached = sent, set()
            yield sent
        reached.add(sent.receiver)


def _loops(commands: Sequence[Sent]) -> set[tuple[str, int]]:
    sends: Counter[tuple[str, int]] = Counter()
    turns: set[tuple[tuple[str, int], int]] = set()
    waits = last_ns = 0
    for _, time_ns, _, command, argument in commands:
        waits += time_ns - last_ns > WAIT_NS
        last_ns = time_ns
        sends[command, argument] += 1
        turns.add(((command, argument), waits))
    after_waits = Counter(each for each, _ in turns)
    return {
        each
        for each, count in sends.items()
        if count > _MOST_IN_A_ROW or after_waits[each] > _MOST_AFTER_WAITS
    }
