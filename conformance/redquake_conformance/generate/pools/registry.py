from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TypeVar

from redquake_conformance.generate.draw import Draw

Pool = TypeVar("Pool", bound=Callable[[Draw], bytes | Sequence[bytes]])

POOLS: dict[str, Callable[[Draw], Sequence[bytes]]] = {}


def pool(function: Pool) -> Pool:
    """Offer the grammar a function that draws one word, or several."""

    def words(draw: Draw) -> Sequence[bytes]:
        drawn = function(draw)
        return (drawn,) if isinstance(drawn, bytes) else drawn

    POOLS[function.__name__.rstrip("_")] = words
    return function


@lru_cache(maxsize=256)
def menu(text: str) -> tuple[bytes, ...]:
    return tuple(text.encode().split())
