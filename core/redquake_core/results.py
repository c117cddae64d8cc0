"""`results.json`, and the exit code that it stands for."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from redquake_core.chaos import ChaosResult
from redquake_core.check import CheckResult
from redquake_core.conformance import ConformanceResult
from redquake_core.verdict import EXIT_EXPECTED, EXIT_FINDING, EXIT_UNKNOWN, EXIT_USAGE, BaseResult
from redquake_core.version import VERSION

RESULTS_FORMAT = 1


class UntestedResult(BaseResult, kw_only=True, tag="untested"):
    """Stands for work that gave no result of its own, such as a command that was refused."""

    verdict: Literal["unknown"] = "unknown"
    operations: int = 0
    findings: tuple[()] = ()


Result = ConformanceResult | ChaosResult | CheckResult | UntestedResult

_MILDEST_FIRST = (EXIT_EXPECTED, EXIT_UNKNOWN, EXIT_FINDING, EXIT_USAGE)


class Results(msgspec.Struct, kw_only=True):
    format: int = RESULTS_FORMAT
    redquake: str = VERSION
    results: list[Result]


def exit_code(results: Iterable[Result]) -> int:
    codes = (result.exit_code for result in results)
    return max(codes, key=_MILDEST_FIRST.index, default=EXIT_UNKNOWN)
