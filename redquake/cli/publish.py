"""How every command that has results ends.

Call `check_folder(out)` before the work starts, and `publish` when it is done.
"""

import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NoReturn

import typer

from redquake_core.errors import UsageError
from redquake_core.results import Result, exit_code
from redquake_core.text import printable_lines
from redquake_core.verdict import EXIT_USAGE, Outcome
from redquake_reports.folder import check_folder, render_json, write_folder
from redquake_reports.progress import progress_bar
from redquake_reports.redacting import fit_to_show

__all__ = ["check_folder", "ignore_stop_signals", "progress_bar", "publish"]


def publish(outcomes: Sequence[Outcome[Result]], out: Path | None, as_json: bool) -> NoReturn:
    """Write the folder if there is one, print the results, and exit with their code."""
    with ignore_stop_signals():
        from redquake_reports.merging.judging import deciding

        outcomes = [Outcome(fit_to_show(outcome.result), outcome.files) for outcome in outcomes]
        results = [outcome.result for outcome in outcomes]
        errors = [result.error for result in deciding(results) if result.error is not None]
        if out is not None:
            try:
                results = write_folder(outcomes, out)
            except UsageError as error:  # the results are still worth printing
                errors.append(str(error))
                out = None
    with suppress(KeyboardInterrupt):  # the work is done, and the report stands
        _print(results, errors, out, as_json)
    raise typer.Exit(EXIT_USAGE if errors else exit_code(deciding(results)))


def ignore_stop_signals() -> ExitStack:
    """So that a report is written whole. Closing the returned stack restores the handlers."""
    undo = ExitStack()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        undo.callback(signal.signal, number, signal.signal(number, signal.SIG_IGN))
    return undo


def _print(results: Sequence[Result], errors: list[str], out: Path | None, as_json: bool) -> None:
    from redquake_reports.terminal import print_summary

    for message in errors:
        print(f"redquake: {printable_lines(message)}", file=sys.stderr)
    if as_json:
        sys.stdout.buffer.write(render_json(results))
    elif any(result.error is None for result in results) or not errors:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        print_summary(results, out, sys.stdout)
    sys.stdout.flush()
