"""The command line. Each command imports its part only when it runs, to start fast."""

import signal
import sys
import traceback
from typing import Annotated, NoReturn

import typer

from redquake.cli import chaos, check, conform, replay, report, run, serve
from redquake_core.errors import UsageError
from redquake_core.text import hide_passwords, printable
from redquake_core.verdict import EXIT_UNKNOWN, EXIT_USAGE
from redquake_core.version import VERSION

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


def main() -> NoReturn:
    # These unwind as Ctrl-C does, so that our keys and processes are cleared away.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as it is under nohup
            signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(app(prog_name="redquake", standalone_mode=False))
    except typer.TyperException as error:
        message = error.format_message()
    except UsageError as error:
        message = str(error)
    except Exception:  # Python would exit with 1, which says that the target has a bug
        print(hide_passwords(traceback.format_exc()), file=sys.stderr)
        print("redquake: this is a bug in redquake itself; there is no verdict", file=sys.stderr)
        sys.exit(EXIT_UNKNOWN)
    print(f"redquake: {printable(hide_passwords(message))}", file=sys.stderr)
    sys.exit(EXIT_USAGE)
