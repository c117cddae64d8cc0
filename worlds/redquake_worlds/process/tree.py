"""A client's processes, as faults strike them."""

import os
import signal
from contextlib import suppress

from redquake_worlds.process.backend import ProcessGroup
from redquake_worlds.process.descendants import PARENT, STARTED, STATE, numbered_in, status_of

_WORKING = ([b"R"], [b"D"])  # on a core or waiting for one, or waiting for the disk


class ProcessTree(ProcessGroup):
    """A process group, and all else that descends from a subreaper: its leader, or its parent."""

    def __init__(self, leader_pid: int, subreaper_pid: int) -> None:
        super().__init__(leader_pid)
        self._subreaper = subreaper_pid
        self._unrelated: set[int] = set()
        self._started: dict[int, list[bytes]] = {}  # which tells a member from a reuse of its id

    def members(self) -> set[int]:
        """It looks at an unrelated process only once, as the relays wait meanwhile."""
        if self._is_reaped:
            return set()
        living = numbered_in("/proc")
        self._unrelated &= living
        statuses = {pid: each for pid in living - self._unrelated if (each := status_of(pid))}
        started = {pid: each[STARTED : STARTED + 1] for pid, each in statuses.items()}
        members = {pid for pid in started if self._started.get(pid) == started[pid]}
        members.add(self._subreaper)
        others = {pid: int(each[PARENT]) for pid, each in statuses.items() if pid not in members}
        while children := {pid for pid, parent in others.items() if parent in members} - members:
            members |= children
        # One whose parent has just ended is looked at again, when it has a new one.
        known = {0, *self._unrelated, *statuses}
        self._unrelated |= {pid for pid, parent in others.items() if parent in known} - members
        if self._subreaper != self.group:
            members.discard(self._subreaper)
        self._started = {pid: started[pid] for pid in members if pid in started}
        return set(self._started)

    def is_working(self) -> bool:
        threads = (each for pid in self.members() for each in numbered_in(f"/proc/{pid}/task"))
        return any(status_of(each)[STATE : STATE + 1] in _WORKING for each in threads)

    def kill(self) -> None:
        """Stopped first, so that none sees another die, or forks after we have looked."""
        self.pause()
        members = self.members()
        super()._signal(signal.SIGKILL)
        _signal_each(members, signal.SIGKILL)
        self._is_reaped = True

    def _signal(self, number: int) -> None:
        super()._signal(number)
        signalled: set[int] = set()
        while new := self.members() - signalled:
            _signal_each(new, number)
            signalled |= new
            if number != signal.SIGSTOP:
                return


def _signal_each(pids: set[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
