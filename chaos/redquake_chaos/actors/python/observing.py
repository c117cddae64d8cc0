"""What a client's code does beside answering: what it prints, and which of its lines it runs."""

import io
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

from redquake_chaos.actors.messages import Output, Reached
from redquake_chaos.actors.python.imports import is_library

_Tell = Callable[[object], None]


class _Lines(io.RawIOBase):
    def __init__(self, fd: int, tell: _Tell) -> None:
        self.name = f"<{'stdout' if fd == 1 else 'stderr'}>"
        self._fd = fd
        self._tell = tell
        self._unfinished = b""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._fd

    def write(self, data: Any) -> int:
        *lines, self._unfinished = (self._unfinished + bytes(data)).split(b"\n")
        for line in lines:
            self._tell(Output(line.decode(errors="replace")))
        return len(data)


def capture_output(tell: _Tell, log: Path) -> None:
    """What goes straight to a descriptor, as from native code, goes to `log`."""
    terminal = os.fdopen(os.dup(1), "w")
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)

    def debug() -> None:
        import pdb  # it is slow to import

        pdb.Pdb(stdout=terminal).set_trace(sys._getframe(1))

    sys.breakpointhook = debug
    for fd, name in enumerate(("stdout", "stderr"), 1):
        lines: Any = _Lines(fd, tell)
        stream = io.TextIOWrapper(lines, "utf-8", "backslashreplace", write_through=True)
        vars(sys).update({name: stream, f"__{name}__": stream})


def _is_own(frame: FrameType) -> bool:
    return not is_library(str(frame.f_globals.get("__name__")), frame.f_code.co_filename)


def trace_own_lines(tell: _Tell) -> None:
    """As coverage.py numbers them: a step into or out of a function has its first line, negated."""
    is_own: dict[str, bool] = {}
    seen = set()

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        """It runs at every call of any function, so it has no cells to make."""
        if (file := frame.f_code.co_filename) not in is_own:
            is_own[file] = _is_own(frame)
        return line_tracer(file, -frame.f_code.co_firstlineno) if is_own[file] else None

    def line_tracer(file: str, edge: int) -> Any:
        before = edge

        def on_line(frame: FrameType, event: str, argument: object) -> Any:
            nonlocal before
            if event != "exception":
                step = file, before, frame.f_lineno if event == "line" else edge
                before = step[2]
                if step not in seen:
                    seen.add(step)
                    tell(Reached(*step))
            return on_line

        return on_line

    sys.settrace(on_call)
    threading.settrace(on_call)
