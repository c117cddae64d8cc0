"""Progress bars, on stderr."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from redquake_core.budget import Progress
from redquake_core.text import hide_passwords, printable

_SECONDS_BEFORE_FIRST_LOG_LINE = 1.0
_SECONDS_BETWEEN_LOG_LINES = 10.0
_LOG_BAR_WIDTH = 20


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Show one search's progress: a bar that then clears, or in a log a line now and then."""
    label = printable(hide_passwords(label))
    if not sys.stderr.isatty():
        yield _log_lines(label)
        return

    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=24),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bars:
        bar = bars.add_task(label, total=1.0, note="")
        yield lambda share_done, note: bars.update(bar, completed=share_done, note=printable(note))


def _log_lines(label: str) -> Progress:
    due_s = time.monotonic() + _SECONDS_BEFORE_FIRST_LOG_LINE

    def log(share_done: float, note: str) -> None:
        nonlocal due_s
        if time.monotonic() >= due_s:
            due_s = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES
            bar = ("#" * round(share_done * _LOG_BAR_WIDTH)).ljust(_LOG_BAR_WIDTH, "-")
            print(f"{label} [{bar}] {share_done:.0%} {printable(note)}", file=sys.stderr)

    return log
