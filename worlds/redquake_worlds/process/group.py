"""A process with all that it has started, as faults strike it."""

import os
import signal
from contextlib import suppress


class ProcessGroup:
    """Its number is nobody else's until it is reaped, and is not used after."""

    def __init__(self, leader_pid: int) -> None:
        self.group = leader_pid
        self._is_reaped = False

    def pause(self) -> None:
        self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        if not self._is_reaped:
            with suppress(ProcessLookupError, PermissionError):  # macOS, if all in it are dead
                os.killpg(self.group, number)


def spoken_ending(code: int) -> str:
    """Of an exit code, which is below zero for a signal."""
    return f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit status {code}"
