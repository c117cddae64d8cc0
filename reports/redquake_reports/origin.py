"""Where a result comes from: its version, target and seed, and the command that gets it again."""

from redquake_core.chaos import ChaosResult
from redquake_core.check import CheckResult
from redquake_core.conformance import ConformanceResult
from redquake_core.results import Result, UntestedResult
from redquake_core.version import VERSION
from redquake_reports.shell import as_argument, shell_line


def origin_of(result: Result) -> dict[str, str]:
    seed = {} if result.seed is None else {"Seed": str(result.seed)}
    return {"Target": target_of(result), **seed, "Version": f"redquake {result.version or VERSION}"}


def target_of(result: Result) -> str:
    match result:
        case ConformanceResult():
            return f"{result.name} ({result.server})" if result.server else result.name
        case ChaosResult():
            nodes = result.target or "bundled nodes"
            return f"{nodes} in {result.world}" if result.world else nodes
        case CheckResult() | UntestedResult():
            return result.name


def rerun_command(result: Result) -> str | None:
    """The line that repeats a whole search or check. A replay's result has its story instead."""
    seed = [] if result.seed is None else ["--seed", str(result.seed)]
    match result:
        case ConformanceResult() if result.commands:
            aim = [option for option in result.replay_options if option != "--target"]
            words = [
                "conform",
                *aim,
                *result.search_options,
                *seed,
                "--runs",
                str(result.runs or 1),
            ]
        # A scenario that a test makes, as in FILE::TEST::NAME, exists only while that test runs.
        case ChaosResult() if result.stories > 1 and result.name.count("::") < 2:
            runs = ["--runs", str(result.stories)]
            words = ["chaos", result.name, *result.world_options, *seed, *runs]
        case CheckResult():
            file = "-" if result.name == "stdin" else as_argument(result.name)
            level = ["--consistency", result.consistency] if result.consistency else []
            words = ["check", file, "--model", result.model, *level, *result.options]
        case _:
            return None
    return shell_line(["redquake", *words])


def identity_of(result: Result) -> tuple[str | None, ...]:
    """The same for two runs of one target."""
    match result:
        case ConformanceResult():
            return "conformance", result.name
        case ChaosResult():
            return "chaos", result.name, result.world, *result.world_options
        case CheckResult():
            source = result.run if result.name == "stdin" else None  # which may be any history
            return "check", result.name, source, result.model, result.consistency, *result.options
        case UntestedResult():
            return "untested", result.name, result.run


def run_label(result: Result) -> str:
    """Its name, and which of several merged runs it belongs to."""
    return result.name if result.run is None else f"{result.name} ({result.run})"
