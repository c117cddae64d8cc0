"""Where Redis is free to choose, the engine asks here.

The bundled server takes the engine's own choice. Conformance subclasses this to follow the
target's choice instead, whenever Redis could have made it.
"""

from collections.abc import Callable, Iterable, Iterator
from random import Random
from typing import TypeVar

from redquake_reference.wire import Plain

T = TypeVar("T")


class Chooser:
    # How far the clock that answered may be from `now_ms`, this time and any earlier time together.
    slack_ms = 0

    def __init__(self, random: Random) -> None:
        self.random = random

    def choose(self, own: T, adopt: Callable[[Plain], T | None]) -> T:
        """`own`, or the choice that `adopt` reads from another server's reply to this command.

        `adopt` gives None for a reply that is not allowed. It may assume the reply's shape: a
        TypeError, ValueError, LookupError or AttributeError counts as None.
        """
        return own

    def each(self, commands: Iterable[T]) -> Iterator[T]:
        """Go through a transaction, in which each command has its own part of the reply."""
        return iter(commands)

    def unspecified(self, *, effect: bool) -> None:
        """Redis promises nothing about this reply, nor with `effect` about the data after it."""
