"""Names a scenario that a test hands to `verify`, so that its stories can find it again.

tests/test_lock.py::scenario                 a variable of that file
tests/test_lock.py::test_lock::make_lock     made, or found, while that test ran
check.py::__main__::make_lock                the same, while that script ran
"""

import os
import sys
from collections import Counter
from functools import lru_cache
from pathlib import Path
from traceback import walk_stack

from redquake_chaos.scenarios.user.sources import SEPARATOR, OwnScenario, at_top_level

SCRIPT = "__main__"


def fully_named(scenario: OwnScenario) -> OwnScenario:
    if SEPARATOR in scenario.name:
        return scenario
    if scenario.namespace.get("__name__") != SCRIPT and (named := at_top_level(scenario)):
        return named
    path, test = _running_test()
    if path is None:
        return scenario
    verified = _verified_by(path, test)
    verified[scenario.name] = number = verified[scenario.name] + 1
    label = scenario.name if number == 1 else f"{scenario.name}-{number}"
    return scenario.defined_in(path, f"{test}{SEPARATOR}{label}")


@lru_cache(maxsize=1)
def _verified_by(path: Path, test: str) -> Counter[str]:
    """How many scenarios of each name this run of a test has verified. Another test begins anew."""
    return Counter()


def _running_test() -> tuple[Path | None, str]:
    """Its file, and the rest of pytest's name for it."""
    node_id = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
    file, _, test = node_id.partition(SEPARATOR)
    frames = [frame for frame, _ in walk_stack(sys._getframe())]
    for frame in reversed(frames):
        if file and Path(frame.f_code.co_filename).name == Path(file).name:
            return Path(frame.f_code.co_filename), test
    scripts = (each.f_globals for each in frames if each.f_globals.get("__name__") == SCRIPT)
    script = Path(next(scripts, {}).get("__file__", ""))
    # That of `python -m unittest`, say, is not the user's own.
    is_own = script.suffix == ".py" and script.is_file() and script.stem != SCRIPT
    return script if is_own else None, SCRIPT
