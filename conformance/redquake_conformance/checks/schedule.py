"""The checks that there are, and how they share a search's time."""

import time
from collections.abc import Callable, Sequence

from redquake_conformance.checks.check import Check, Search
from redquake_conformance.checks.concurrency import Concurrency
from redquake_conformance.checks.copies import Reload, Replica, Restart
from redquake_conformance.checks.disconnects import Disconnects
from redquake_conformance.checks.documented import Documented
from redquake_conformance.checks.oracle_sequences import OracleSequences
from redquake_conformance.checks.pairs import Pairs
from redquake_conformance.checks.scans import Scans
from redquake_conformance.checks.sequences import Sequences
from redquake_conformance.checks.sizes import Lengths, Sizes
from redquake_conformance.generate.command_set import GROUPS
from redquake_conformance.target.target import Target
from redquake_conformance.triage.arbiter import Arbiter
from redquake_core.errors import UsageError

# The first turns go in this order.
CHECKS: list[type[Check]] = [
    Restart,
    Replica,
    Pairs,
    Documented,
    Sequences,
    Concurrency,
    Scans,
    Disconnects,
    Lengths,
    Sizes,
    Reload,
    OracleSequences,
]


def check_named(name: str) -> type[Check]:
    for check in CHECKS:
        if check.name == name:
            return check
    names = ", ".join(check.name for check in CHECKS)
    raise UsageError(f"no check is called {name!r}; the checks are {names}")


def arbiter_for(target: Target) -> Arbiter:
    return Arbiter(target.oracle, {check.name: check.replay for check in CHECKS})


def parse_only(only: str | None) -> tuple[list[str], list[str] | None]:
    """The groups and the checks that `--only` names. Where it names none of either, all run."""
    names = [] if only is None else [name.strip().lower() for name in only.split(",")]
    checks = [check.name for check in CHECKS]
    for name in names:
        if name not in (*GROUPS, *checks):
            raise UsageError(
                f"no group is called {name!r}; the groups are {', '.join(GROUPS)}; "
                f"the checks are {', '.join(checks)}"
            )
    groups = [name for name in dict.fromkeys(names) if name in GROUPS]
    return groups or GROUPS, [name for name in checks if name in names] or None


def take_turns(
    checks: Sequence[Check], search: Search, between_turns: Callable[[], None] = lambda: None
) -> None:
    """The turn goes to the one that has had the least for its weight.

    Where the budget is a count of runs, so are the shares, and a seed gives the same turns.
    """
    budget, used = search.budget, dict.fromkeys(checks, 0.0)
    while not search.is_over and (ready := [check for check in checks if check.has_work]):
        check = min(ready, key=lambda each: used[each] / each.weight)
        began_s, runs_before = time.monotonic(), budget.runs_done
        check.take_turn()
        if budget.runs_done == runs_before:
            search.count_run()
        spent_s = time.monotonic() - began_s
        used[check] += spent_s if budget.runs is None else budget.runs_done - runs_before
        between_turns()
