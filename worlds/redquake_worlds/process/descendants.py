"""Finds a process's descendants, whichever group or session they have moved to.

A subreaper inherits the orphans below it, so none can slip away from one. This module is also run
as a script, to be that parent for any command; so it imports only the standard library.
"""

import _thread
import os
import signal
import sys
from collections.abc import Collection
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36
_CANNOT_RUN = 127
_EVERY_SIGNAL = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}

# Fields of /proc/PID/stat, counted from the one after the name.
STATE, PARENT, STARTED = 0, 1, 19


def numbered_in(folder: str) -> set[int]:
    with suppress(OSError):
        return {int(name) for name in os.listdir(folder) if name.isdigit()}  # noqa: PTH208
    return set()


def status_of(pid: int) -> list[bytes]:
    """Of a process or a thread. It is empty if that has gone."""
    with suppress(OSError), open(f"/proc/{pid}/task/{pid}/stat", "rb", buffering=0) as file:  # noqa: PTH123
        return file.read(1024).rpartition(b")")[2].split()
    return []


def become_subreaper() -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def kill_children(but: Collection[int] = ()) -> None:
    """In a subreaper. As each dies, its own children become ours."""
    me = [b"%d" % os.getpid()]
    while children := [
        pid
        for pid in numbered_in("/proc").difference(but)
        if status_of(pid)[PARENT : PARENT + 1] == me
    ]:
        for pid in children:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for pid in children:
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)


def _run(command: list[str]) -> None:
    """In place of this process. It returns only if it cannot."""
    for number in _EVERY_SIGNAL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr, flush=True)


def _supervise(control: int, command: list[str]) -> None:
    """Tell `control` the command's pid, and then its exit code. When it closes, kill them all.

    The command waits for a byte from `control`, as a process that nobody knows yet cannot connect.
    """

    def reap() -> None:
        with suppress(OSError):
            while True:
                pid, status = os.wait()
                if pid == first:
                    os.write(control, b"%d\n" % os.waitstatus_to_exitcode(status))

    become_subreaper()
    os.set_inheritable(control, False)
    waiting, go = os.pipe()
    if not (first := os.fork()):
        os.close(go)
        if os.read(waiting, 1):
            _run(command)
        os._exit(_CANNOT_RUN)
    os.setpgid(first, first)
    signal.pthread_sigmask(signal.SIG_BLOCK, _EVERY_SIGNAL)
    with suppress(OSError):
        os.write(control, b"%d\n" % first)
        _thread.start_new_thread(reap, ())
        if os.read(control, 1):
            os.write(go, b".")
            os.read(control, 1)
    kill_children()
    os._exit(0)


if __name__ == "__main__":
    _supervise(int(sys.argv[1]), sys.argv[2:])
