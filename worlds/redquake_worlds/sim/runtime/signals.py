"""`_signal`: signals and alarms on virtual time. A handler runs when the main thread next waits."""

import _signal  # type: ignore[import-not-found]
import _thread
import errno
import os
import sys
from _signal import (
    SIG_BLOCK,
    SIG_DFL,
    SIG_IGN,
    SIG_SETMASK,
    SIG_UNBLOCK,
    SIGALRM,
    SIGCHLD,
    SIGINT,
    SIGKILL,
    SIGSTOP,
)
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from os import write
from typing import Any

from redquake_worlds.sim import syscalls
from redquake_worlds.sim.runtime.scheduler import SCHEDULER
from redquake_worlds.sim.runtime.stand_ins import os_error, replace

_IGNORED_BY_DEFAULT = (SIGCHLD, _signal.SIGCONT, _signal.SIGURG, _signal.SIGWINCH)


class _Signals:
    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {
            SIGINT: _signal.default_int_handler,
            _signal.SIGPIPE: SIG_IGN,
        }
        self._wakeup_fd = -1
        self._blocked: set[int] = set()
        self._held: list[int] = []  # those that came while they were blocked
        self._interval_s = 0.0
        self._handled = 0

    def getsignal(self, number: int) -> Any:
        if not 0 < number < _signal.NSIG:
            raise ValueError("signal number out of range")
        return self._handlers.get(number, SIG_DFL)

    def signal(self, number: int, handler: Any) -> Any:
        _require_main_thread("signal")
        before = self.getsignal(number)
        if number in (SIGKILL, SIGSTOP):
            raise os_error(errno.EINVAL)
        if not callable(handler) and handler not in (SIG_DFL, SIG_IGN):
            raise TypeError("a signal handler must be SIG_IGN, SIG_DFL, or a callable object")
        self._handlers[number] = handler
        return before

    def set_wakeup_fd(self, fd: int, *, warn_on_full_buffer: bool = True) -> int:
        _require_main_thread("set_wakeup_fd")
        if fd != -1 and os.get_blocking(fd):
            raise ValueError(f"the fd {fd} must be in non-blocking mode")
        before, self._wakeup_fd = self._wakeup_fd, fd
        return before

    def pthread_sigmask(self, how: int, mask: Iterable[int]) -> set[int]:
        """Handlers run in the main thread, so only its mask counts."""
        before, numbers = set(self._blocked), set(map(int, mask))
        changes = {SIG_BLOCK: before | numbers, SIG_UNBLOCK: before - numbers, SIG_SETMASK: numbers}
        if how not in changes:
            raise os_error(errno.EINVAL)
        if not all(0 < number < _signal.NSIG for number in numbers):
            raise ValueError("signal number out of range")
        if SCHEDULER.current is SCHEDULER.main:
            self._blocked = changes[how] - {SIGKILL, SIGSTOP}
            held, self._held = self._held, []
            for number in held:
                self.raise_signal(number)
        return before

    def sigwait(self, numbers: Iterable[int]) -> int:
        wanted = set(numbers)
        SCHEDULER.wait(lambda: not wanted.isdisjoint(self._held))
        self._held.remove(number := min(wanted.intersection(self._held)))
        return number

    def pause(self) -> None:
        handled = self._handled
        SCHEDULER.wait(lambda: self._handled != handled)

    def getitimer(self, which: int) -> tuple[float, float]:
        if which != _signal.ITIMER_REAL:
            SCHEDULER.refuse("used a timer of CPU time, of which the simulation has none")
        left_ns = max((SCHEDULER.alarm_ns or 0) - SCHEDULER.now_ns, 0)
        return left_ns / 1e9, self._interval_s

    def setitimer(self, which: int, seconds: float, interval: float = 0) -> tuple[float, float]:
        before = self.getitimer(which)
        SCHEDULER.alarm_ns, self._interval_s = SCHEDULER.deadline(seconds or None), interval
        return before

    def alarm(self, seconds: int) -> int:
        left_s = self.setitimer(_signal.ITIMER_REAL, seconds)[0]
        return max(round(left_s), int(left_s > 0))

    def ring(self) -> None:
        SCHEDULER.alarm_ns = SCHEDULER.deadline(self._interval_s or None)
        self.deliver(SIGALRM)

    def raise_signal(self, number: int) -> None:
        self.deliver(number)
        SCHEDULER.run_interrupts()

    def interrupt_main(self, number: int = SIGINT) -> None:
        if callable(self.getsignal(number)):
            self.raise_signal(number)

    def take(self, turn: syscalls.Turn) -> None:
        for number in turn.signals:
            self.deliver(number)

    def deliver(self, number: int) -> None:
        handler = self.getsignal(number)
        if number in self._blocked:
            self._held += [number] * (number not in self._held)
        elif callable(handler):
            SCHEDULER.interrupts.append(partial(self._handle, number))
            with suppress(OSError):  # there is none, or it is full
                write(self._wakeup_fd, bytes([number]))
        elif handler == SIG_DFL and number not in _IGNORED_BY_DEFAULT:
            SCHEDULER.exit(number)

    def _handle(self, number: int) -> None:
        self._handled += 1
        if callable(handler := self.getsignal(number)):
            handler(int(number), sys._getframe())


def _require_main_thread(function: str) -> None:
    if SCHEDULER.current is not SCHEDULER.main:
        raise ValueError(f"{function} only works in main thread of the main interpreter")


SIGNALS = _Signals()


def install() -> None:
    names = ["signal", "getsignal", "set_wakeup_fd", "pthread_sigmask", "sigwait", "pause"]
    names += ["getitimer", "setitimer", "alarm", "raise_signal"]
    replace(_signal, **{name: getattr(SIGNALS, name) for name in names})
    replace(
        _signal,
        pthread_kill=lambda thread, number: SIGNALS.raise_signal(number),
        siginterrupt=lambda number, flag: None,
    )
    replace(_thread, interrupt_main=SIGNALS.interrupt_main)
    SCHEDULER.on_turn.append(SIGNALS.take)
    SCHEDULER.on_alarm = SIGNALS.ring
