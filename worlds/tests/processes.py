"""What /proc says of the processes that a run started."""

from contextlib import suppress
from pathlib import Path


def processes_in(path):
    """Those that print to this file, or to one in this folder."""
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "fd" / "1").readlink().is_relative_to(path):
                pids.append(int(process.name))
    return pids


def is_stopped(pid):
    with suppress(OSError):  # it has ended
        return _stat_of(pid)[0] == "T"
    return False


def parent_of(pid):
    return int(_stat_of(pid)[1])


def _stat_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
