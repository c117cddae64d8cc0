from pathlib import Path
from typing import Annotated

import typer

from redquake.cli import options
from redquake.cli.publish import check_folder, progress_bar, publish
from redquake_core.cores import jobs_or_cores
from redquake_core.errors import UsageError

DEFAULT_SECONDS = 30.0

Start = Annotated[
    str | None,
    typer.Option(
        metavar="'COMMAND {port}'",
        help="Start the target ourselves, and again when it crashes. It is then disposable.",
    ),
]
Bundled = Annotated[
    bool,
    typer.Option("--bundled", help="The bundled server, with restarts from its log and a replica."),
]
Disposable = Annotated[
    bool,
    typer.Option(
        "--disposable", help="Allow whole-server commands. This ERASES the target's data."
    ),
]
Restart = Annotated[
    bool, typer.Option("--restart", help="With --start: its data must survive a stop and a start.")
]
Replica = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The target's replica, whose data must come to equal its."),
]
Against = Annotated[
    str | None,
    typer.Option(
        metavar="URL", help="A real server as the oracle, or 'COMMAND {port}' to start one."
    ),
]
Profile = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The version to expect. Default: the one that it reports."),
]


def conform(
    url: Annotated[str | None, typer.Argument(metavar="[URL]")] = None,
    start: Start = None,
    bundled: Bundled = False,
    restart: Restart = False,
    replica: Replica = None,
    against: Against = None,
    only: Annotated[
        str | None,
        typer.Option(
            metavar="NAME,..", help="Only these groups or checks, such as list,hash,concurrency."
        ),
    ] = None,
    disposable: Disposable = False,
    known: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Accept the differences in this file.")
    ] = None,
    write_known: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Add findings and missing commands to one.")
    ] = None,
    profile: Profile = None,
    seconds: options.Seconds = DEFAULT_SECONDS,
    runs: options.Runs = None,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    out: options.Out = options.DEFAULT_OUT,
    as_json: options.Json = False,
    stop_at_first: options.StopAtFirst = False,
) -> None:
    """Find where a server, a proxy or a cluster differs from Redis.

    The URL is redis://, rediss:// or unix://. Unless the target is disposable, only keys under a
    random prefix are touched, and they are deleted afterwards. On a disposable cluster, slots are
    moved meanwhile.

    Example: redquake conform redis://127.0.0.1:7001 --seconds 60
    """
    from redquake_conformance import conform as conformance
    from redquake_conformance.checks.schedule import parse_only
    from redquake_conformance.setup.opening import TargetSpec
    from redquake_conformance.triage.known import (
        KnownSupport,
        add_known,
        check_writable,
        read_known,
    )

    groups, checks = parse_only(only)
    plan = conformance.Plan(
        seed=options.seed_or_random(seed),
        seconds=seconds,
        runs=runs,
        groups=groups,
        checks=checks,
        known=read_known(known) if known else (),
        stop_at_first=stop_at_first,
        jobs=jobs_or_cores(jobs),
    )
    check_folder(out)
    if write_known:
        check_writable(write_known)
    with progress_bar(f"conformance, seed {plan.seed}") as progress:
        outcome = conformance.conform(
            TargetSpec(url, start, bundled, disposable, profile, restart, replica, against),
            plan,
            progress,
        )
    result = outcome.result
    result.search_options = [
        *(["--only", only] if only else []),
        *(["--known", str(known)] if known else []),
        *(["-x"] if stop_at_first else []),
    ]
    if write_known:
        try:
            accepted = [each for each in result.known if not each.server_bug]
            lacking = [*result.unsupported, *result.denied]
            support = KnownSupport(unsupported=lacking, probed=result.probed)
            added = add_known(write_known, [*result.findings, *accepted], support)
            result.notes.append(
                f"Differences and unsupported commands added to {write_known}: {added}."
            )
            if result.findings:
                result.notes.append("Another seed may find more. Repeat until nothing is added.")
        except UsageError as error:  # the findings are still worth having
            result.notes.append(f"Nothing was added: {error}.")
    publish([outcome], out, as_json)
