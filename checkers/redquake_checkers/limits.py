"""The time and the memory that one check may use."""

import mmap
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import ParamSpec, TypeVar

DEFAULT_SECONDS = 60.0
DEFAULT_MEMORY_MB = 1800

_LOOK_EVERY_S = 0.01
_ITEMS_BETWEEN_CHECKS = 2048

Item = TypeVar("Item")
Arguments = ParamSpec("Arguments")


class LimitReached(BaseException):
    """Not an Exception, so that a user's model cannot swallow it by accident."""


class Limits:
    """Our own loops call `check` as they go. Code that we do not control goes through `run`."""

    def __init__(
        self, seconds: float = DEFAULT_SECONDS, memory_mb: int = DEFAULT_MEMORY_MB
    ) -> None:
        now_s = time.monotonic()
        self._seconds = seconds
        self._memory_mb = memory_mb
        self._deadline_s = now_s + seconds
        self._next_look_s = now_s + _LOOK_EVERY_S
        self._first_resident_bytes: int | None = None  # small checks end before they need it
        self._interruptible = False

    @property
    def seconds_left(self) -> float:
        return self._deadline_s - time.monotonic()

    def check(self) -> None:
        now_s = time.monotonic()
        if now_s > self._deadline_s:
            raise LimitReached(f"the time limit of {self._seconds:g} s was reached")
        if now_s > self._next_look_s:
            self._next_look_s = now_s + _LOOK_EVERY_S
            self.reserve(0)

    def reserve(self, size_bytes: int) -> None:
        """Stop unless the process may grow by this much more."""
        resident_bytes = _resident_bytes()
        if self._first_resident_bytes is None:
            self._first_resident_bytes = resident_bytes
        if resident_bytes + size_bytes - self._first_resident_bytes > self._memory_mb << 20:
            raise LimitReached(f"the memory limit of {self._memory_mb} MB was reached")

    def paced(self, items: Iterable[Item]) -> Iterable[Item]:
        """The same items, with a check now and then."""
        if isinstance(items, list) and len(items) < _ITEMS_BETWEEN_CHECKS:
            return items
        return chain.from_iterable(self._batches(iter(items)))

    def _batches(self, items: Iterator[Item]) -> Iterator[list[Item]]:
        while batch := list(islice(items, _ITEMS_BETWEEN_CHECKS)):
            self.check()
            yield batch

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Bring the deadline nearer for a while."""
        deadline_s = self._deadline_s
        self._deadline_s = min(deadline_s, time.monotonic() + seconds)
        try:
            yield
        finally:
            self._deadline_s = deadline_s

    def run(
        self,
        function: Callable[Arguments, Item],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Item:
        """Call something that may block or never return. Under `alarm`, a limit interrupts it."""
        self.check()
        try:
            self._interruptible = True
            return function(*arguments, **keywords)
        finally:
            self._interruptible = False

    @contextmanager
    def alarm(self) -> Iterator[None]:
        """Keep watch over `run` with a timer signal, if that signal is ours to take."""
        if (
            sys.platform == "win32"
            or threading.current_thread() is not threading.main_thread()
            or signal.getsignal(signal.SIGALRM) != signal.SIG_DFL
        ):
            yield
            return
        signal.signal(signal.SIGALRM, lambda *_: self._interrupt())
        signal.setitimer(signal.ITIMER_REAL, _LOOK_EVERY_S, _LOOK_EVERY_S)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)

    def _interrupt(self) -> None:
        if self._interruptible:
            self.check()


def _resident_bytes() -> int:
    if sys.platform == "linux":
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 0
