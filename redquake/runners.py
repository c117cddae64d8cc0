"""Which test runner `verify` and `conform` are under. It imports nothing, as pytest loads it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from redquake.harness import Harness

_runners: list[Callable[[], "Harness"]] = []


@contextmanager
def running_under(new_harness: Callable[[], "Harness"]) -> Iterator[None]:
    _runners.append(new_harness)
    try:
        yield
    finally:
        _runners.remove(new_harness)


def current_harness() -> "Harness":
    from redquake.harness import Harness

    return _runners[-1]() if _runners else Harness()
