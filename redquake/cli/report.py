"""`redquake report`: merge and compare earlier results."""

from pathlib import Path
from typing import Annotated

import typer

from redquake.cli import options
from redquake.cli.publish import check_folder, publish


def report(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="DIR..", help="Earlier runs' output folders, the oldest first."),
    ],
    out: options.Out = options.DEFAULT_OUT,
    as_json: options.Json = False,
) -> None:
    """Merge earlier results into one report, with summary.md for a CI job's page.

    Several targets stand side by side in one matrix. Two runs of one target are compared: which
    findings are new, fixed and unchanged. The later run decides the exit code.

    Example: redquake report before after --out changes
    """
    from redquake_reports.merging.reading import read_runs

    outcomes = read_runs(folders)
    check_folder(out, with_summary=True)
    publish(outcomes, out, as_json)
