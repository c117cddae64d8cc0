"""Options that several commands share."""

import math
import os
import secrets
from pathlib import Path
from typing import Annotated

import typer

DEFAULT_OUT = Path("redquake-report")
DEFAULT_REPLAY_OUT = DEFAULT_OUT / "replay"  # which leaves the story's own report where it is
MAX_SEED = 2**63 - 1


def _positive(seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds < math.inf:
        raise typer.BadParameter("must be a number above 0")
    return seconds


def seed_or_random(seed: int | None) -> int:
    return secrets.randbelow(1_000_000) if seed is None else seed


def stack_options(
    compose: list[str] | None, entry: str | None, without: list[str] | None
) -> tuple[str | None, str | None, str | None]:
    """As `WorldOptions` takes them."""
    return (
        os.pathsep.join(compose) if compose else None,
        entry,
        ",".join(without) if without else None,
    )


Seconds = Annotated[
    float,
    typer.Option(
        metavar="N",
        callback=_positive,
        help="The time for each target, scenario or file, shrinking aside.",
    ),
]
Runs = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="A count of runs, in place of a time.")
]
Seed = Annotated[
    int | None,
    typer.Option(metavar="N", min=0, max=MAX_SEED, help="Repeat a search. Default: a random one."),
]
Jobs = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=1,
        help="The most processes to use. A search takes one a core; a check takes one.",
    ),
]
On = Annotated[
    str | None,
    typer.Option(metavar="WORLD", help="sim, local or docker. Default: sim; local for programs."),
]
Server = Annotated[
    str | None,
    typer.Option(
        metavar="PROGRAM",
        help="For data nodes: redis-server, valkey-server or a path. Default: the bundled server.",
    ),
]
Proxy = Annotated[
    str | None,
    typer.Option(metavar="PROGRAM", help="nutcracker, or its path. Default: the bundled proxy."),
]
Image = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="With --on docker, for data nodes. Default: our own image."),
]
Toxiproxy = Annotated[
    str | None,
    typer.Option(metavar="URL", help="With --target: the API of a Toxiproxy to make the faults."),
]
Compose = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE", help="Run on a private copy of this Compose stack. Repeatable."),
]
Entry = Annotated[
    str | None,
    typer.Option(metavar="SERVICE:PORT", help="With --compose: what your clients connect to."),
]
Without = Annotated[
    list[str] | None,
    typer.Option(metavar="SERVICE", help="With --compose: a service to leave out. Repeatable."),
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report.")]
Json = Annotated[bool, typer.Option("--json", help="Print results.json alone on stdout.")]
StopAtFirst = Annotated[bool, typer.Option("-x", help="Stop at the first finding.")]
