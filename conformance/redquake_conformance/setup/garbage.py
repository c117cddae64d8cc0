"""The garbage collector's pace during a search."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 10_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """So that most of a run's objects are gone before the collector first looks at them."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
