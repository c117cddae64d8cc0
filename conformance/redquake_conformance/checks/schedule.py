"""The checks that there are, and how they share a search's time."""

from collections.abc import Callable, Sequence

from redquake_conformance.checks.check import Check, Search
from redquake_conformance.checks.concurrency import Concurrency
from redquake_conformance.checks.copies import Reload, Replica, Restart
from redquake_conformance.checks.disconnects import Disconnects
from redquake_conformance.checks.documented import Documented
from redquake_conformance.checks.expiry import Expiry
from redquake_conformance.checks.features import Features
from redquake_conformance.checks.oracle_sequences import OracleSequences
from redquake_conformance.checks.pairs import Pairs
from redquake_conformance.checks.pipelines import Pipelines
from redquake_conformance.checks.scans import Scans
from redquake_conformance.checks.sequences import Sequences
from redquake_conformance.checks.sizes import Lengths, Sizes
from redquake_conformance.checks.waits import Waits
from redquake_conformance.generate.command_set import GROUPS
from redquake_conformance.target.survey import set_clock
from redquake_conformance.target.target import Target
from redquake_conformance.triage.arbiter import Arbiter
from redquake_core.errors import UsageError

_LACKS_OPTION = "did not run, as they need an option"

# The first turns go in this order.
CHECKS: list[type[Check]] = [
    Restart,
    Replica,
    Pairs,
    Documented,
    Sequences,
    Features,
    Expiry,
    Concurrency,
    Scans,
    Waits,
    Disconnects,
    Pipelines,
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


class Schedule:
    """The turn goes to the check that has had the least for its weight.

    Where the budget is a count of runs, so are the shares, and a seed gives the same turns.
    Where it is a time, each check gets its first turn even if that time is up.
    """

    def __init__(self, checks: Sequence[Check], search: Search) -> None:
        self._checks, self._search = checks, search
        self._had_work: set[Check] = set()
        self._used: dict[Check, float] = {}  # of those that have had a turn

    def run(self, between_turns: Callable[[], None]) -> None:
        with self._search.budget.paused():  # a check may plan its work when it is first asked
            self._ready()
        while ready := self._ready():
            self._give_turn(min(ready, key=lambda each: self._used.get(each, 0) / each.weight))
            between_turns()

    def _ready(self) -> list[Check]:
        search = self._search
        ready = [check for check in self._checks if check.has_work]
        self._had_work.update(ready)
        is_counted_out = search.budget.runs is not None and search.budget.spent
        if is_counted_out or search.has_found_enough():
            return []
        first = [check for check in ready if check not in self._used]
        return first[:1] or ([] if search.budget.spent else ready)

    def _give_turn(self, check: Check) -> None:
        search, budget = self._search, self._search.budget
        began_s, runs_before, compared_before = budget.elapsed_s, budget.runs_done, check.compared
        self._used.setdefault(check, 0.0)
        try:
            check.take_turn()
        finally:
            search.tally.by_check[check.name] += check.compared - compared_before
        if budget.runs_done == runs_before:
            search.count_run()
        is_timed = budget.runs is None
        spent = budget.elapsed_s - began_s if is_timed else budget.runs_done - runs_before
        self._used[check] += spent
        if search.target.clock.stale:
            set_clock(search.target)

    @property
    def notes(self) -> list[str]:
        if not self._had_work:
            return []
        by_check = self._search.tally.by_check
        counts = (f"{c.name} {by_check[c.name]:,}" for c in self._checks if by_check[c.name])
        lists = {"Commands compared by each check": list(counts)}
        for check, reason in self._idle().items():
            need = f" ({check.needs})" if reason == _LACKS_OPTION else ""
            lists.setdefault(f"Checks that {reason}", []).append(check.name + need)
        return [f"{what}: {', '.join(items)}." for what, items in lists.items() if items]

    @property
    def doubt(self) -> str | None:
        """Why finding nothing is no pass, if the user has named these checks."""
        names = ", ".join(check.name for check in self._idle())
        return f"a check that was asked for tested nothing: {names}" if names else None

    def _idle(self) -> dict[Check, str]:
        """The checks that have tested nothing, each with the reason."""

        def reason(check: Check) -> str:
            if not check.is_for(self._search.target):
                return _LACKS_OPTION
            if check not in self._had_work:
                return "had nothing to send"
            return "judged nothing" if check in self._used else "got no turn"

        by_check = self._search.tally.by_check
        return {check: reason(check) for check in self._checks if not by_check[check.name]}
