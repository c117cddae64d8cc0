"""The command line. Each command imports its part only when it runs, to start fast."""

# ruff: noqa: E402
from redquake.platforms import exit_unless_supported

exit_unless_supported()  # before the imports that such a system lacks

import _thread
import atexit
import gc
import signal
import sys
import threading
import traceback
from contextlib import suppress
from typing import Annotated, NoReturn

import typer

from redquake.cli import chaos, check, conform, replay, report, run, serve
from redquake.cli.destination import Destination, destination_of
from redquake.cli.publish import ignore_stop_signals
from redquake_core.collector import collecting_seldom
from redquake_core.errors import UsageError
from redquake_core.results import UntestedResult
from redquake_core.text import hide_passwords, printable_lines
from redquake_core.verdict import EXIT_UNKNOWN, EXIT_USAGE, NOT_FINISHED, Outcome
from redquake_core.version import VERSION
from redquake_reports.folder import set_aside, write_folder
from redquake_reports.redacting import fit_to_show

_INTERRUPT_AGAIN_S = 0.01
_TYPERS_CODE_FOR_CTRL_C = 130

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    run.run,
    conform.conform,
    chaos.chaos,
    replay.replay,
    check.check,
    serve.serve,
    report.report,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _without_command(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Conformance and chaos testing for everything that speaks the Redis protocol.

    Exit codes: 0 all as expected, 1 a finding, 2 wrong use or an unreachable target, 3 unknown.

    Example: redquake run
    """
    if version:
        print(f"redquake {VERSION}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help(), file=sys.stderr)
        raise typer.Exit(EXIT_USAGE)


def _interrupt_again(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in a finalizer, or in Hypothesis's callback for the GC."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        threading.Timer(_INTERRUPT_AGAIN_S, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(unraisable)


@collecting_seldom()  # or collecting would take a tenth of the start
def main() -> NoReturn:
    atexit.register(gc.freeze)  # or Python would take every module apart on its way out
    sys.unraisablehook = _interrupt_again
    # These unwind as Ctrl-C does, so that our keys and processes are cleared away.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as it is under nohup
            signal.signal(number, signal.default_int_handler)
    destination, had_report = None, False
    error = reason = None
    try:
        destination = destination_of(sys.argv[1:])
        had_report = destination is not None and set_aside(destination.folder)
        code = app(prog_name="redquake", standalone_mode=False)
        if code != _TYPERS_CODE_FOR_CTRL_C:
            sys.exit(code)
        reason = NOT_FINISHED
    except KeyboardInterrupt:
        reason = NOT_FINISHED
    except typer.TyperException as refusal:
        error = refusal.format_message()
    except UsageError as refusal:
        error = str(refusal)
    except Exception:  # Python would exit with 1, which says that the target has a bug
        print(hide_passwords(traceback.format_exc()), file=sys.stderr)
        reason = "this is a bug in redquake itself; there is no verdict"
    ignore_stop_signals()
    if destination is not None:
        _report_no_result(destination, had_report, error, reason)
    print(f"redquake: {printable_lines(hide_passwords(error or reason or ''))}", file=sys.stderr)
    sys.exit(EXIT_UNKNOWN if error is None else EXIT_USAGE)


def _report_no_result(
    destination: Destination, had_report: bool, error: str | None, reason: str | None
) -> None:
    """The report says why the run gave no result. A refusal alone starts no new folder."""
    command, folder = destination.command, destination.folder
    result = UntestedResult(name=f"redquake {command}", error=error, reason=reason)
    with suppress(UsageError):  # the first error is the one to tell
        if set_aside(folder) or had_report or error is None:
            write_folder([Outcome(fit_to_show(result))], folder, command == "report")
