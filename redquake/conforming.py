"""`conform`: a comparison with Redis, as one assertion in a test."""

from os import PathLike
from pathlib import Path
from unittest import SkipTest

from redquake.runners import current_harness
from redquake_conformance.checks.schedule import parse_only
from redquake_conformance.conform import INTERRUPTED, Plan
from redquake_conformance.setup.opening import TargetSpec
from redquake_conformance.triage.known import read_known
from redquake_core.conformance import ConformanceResult
from redquake_core.errors import UsageError

USUAL_SECONDS_A_GROUP = 2
USUAL_SECONDS_AT_MOST = 10


def conform(
    url: str | None = None,
    only: str | None = None,
    *,
    start: str | None = None,
    restart: bool = False,
    replica: str | None = None,
    against: str | None = None,
    known: str | PathLike[str] | None = None,
    disposable: bool = False,
    profile: str | None = None,
    seed: int | None = None,
    seconds: float | None = None,
    runs: int | None = None,
    out: str | PathLike[str] | None = None,
) -> ConformanceResult:
    """Compare a server with Redis, in one group of commands, several ("list,hash") or all.

    An `AssertionError` tells each difference and the command that replays it. A search that
    compared nothing raises one too, unless the target can be sent no command of these groups:
    then the test skips. The options are those of `redquake conform`.
    """
    __tracebackhide__ = True
    if not isinstance(url, str) and not (url is None and start):
        raise UsageError(f"conform takes a URL, and not a {type(url).__name__}")
    groups, checks = parse_only(only)
    harness = current_harness()
    options = harness.options(
        min(USUAL_SECONDS_A_GROUP * len(groups), USUAL_SECONDS_AT_MOST),
        seed=seed,
        seconds=seconds,
        runs=runs,
        out=None if out is None else Path(out),
    )
    accepted = read_known(Path(known)) if known else ()
    outcome = harness.compare(
        TargetSpec(url, start, False, disposable, profile, restart, replica, against),
        Plan(options.seed, options.seconds, options.runs, groups, accepted, checks=checks),
    )
    if outcome.result.reason == INTERRUPTED:
        raise KeyboardInterrupt
    outcome.result.search_options += ["--only", only] if only else []
    outcome.result.search_options += ["--known", str(known)] if known else []
    result, complaint = harness.conclude(outcome, options)
    if result.nothing_to_test:
        raise SkipTest(f"{','.join(groups)}: {result.reason}")
    if complaint is not None:
        raise AssertionError(complaint)
    return result
