"""The commands that one search may send to its target."""

from collections.abc import Sequence
from itertools import cycle

from redquake_conformance.generate.coverage import Coverage
from redquake_conformance.generate.filling import FILLINGS
from redquake_conformance.generate.grammar import Syntax
from redquake_conformance.generate.syntax import SYNTAXES
from redquake_conformance.story.steps import RELOAD, RESTART
from redquake_conformance.target.target import Target
from redquake_core.errors import UsageError
from redquake_reference.engine import Flag

GROUPS = list(dict.fromkeys(syntax.entry.group for syntax in SYNTAXES))
TYPED_GROUPS = [
    *("string", "hash", "list", "set", "sorted-set"),
    *("bitmap", "hyperloglog", "geo", "stream", "bloom", "throttle"),
]
MODULE_GROUPS = ("bloom", "throttle")  # each module chooses its own events and access rules


def parse_groups(names: str | None) -> list[str]:
    if names is None:
        return GROUPS
    groups = [name.strip().lower() for name in names.split(",")]
    for group in groups:
        if group not in GROUPS:
            raise UsageError(f"no group is called {group!r}; the groups are {', '.join(GROUPS)}")
    return list(dict.fromkeys(groups))


class CommandSet:
    def __init__(self, target: Target, groups: Sequence[str]) -> None:
        self.target = target
        self.groups = groups
        self.coverage = Coverage()
        # Transactions, scripts and the generic commands need data of some type to work on.
        self.typed_groups = [group for group in TYPED_GROUPS if group in groups] or TYPED_GROUPS[:5]
        self._sweep_order = cycle([g for g in self.typed_groups if g in FILLINGS] or ["string"])
        self.recoveries = cycle([RESTART, *[RELOAD] * 9])  # a restart takes half a second
        self.ping = next(syntax for syntax in SYNTAXES if syntax.name == "PING")
        self._turns: dict[tuple[str, Flag], list[Syntax]] = {}
        self.to_limit: list[Syntax] = []  # those whose turn to meet ACL rules is still to come
        self.refresh()

    def refresh(self) -> None:
        """Call this when more has been learnt of what the target can be sent."""
        self._by_group: dict[str, list[Syntax]] = {group: [] for group in GROUPS}
        for syntax in SYNTAXES:
            is_wanted = syntax.entry.group in (*self.groups, *self.typed_groups)
            is_offered = self.target.profile.is_among(syntax.versions)
            if is_wanted and is_offered and self.target.can_send(syntax.name):
                self._by_group[syntax.entry.group].append(syntax)
        self._weights = {
            group: sum(syntax.weight for syntax in syntaxes)
            for group, syntaxes in self._by_group.items()
        }

    def of(self, group: str) -> Sequence[Syntax]:
        return self._by_group[group]

    def weight(self, group: str) -> int:
        return self._weights[group]

    def next_to_sweep(self) -> str:
        return next(self._sweep_order)

    def next_in_turn(self, setting: str, flag: Flag) -> Syntax | None:
        """In each setting, all the reads or all the writes of data take turns."""
        turns = self._turns.setdefault((setting, flag), [])
        if not turns:
            syntaxes = (
                each for group in (*self.typed_groups, "generic") for each in self.of(group)
            )
            turns += [each for each in syntaxes if flag in each.entry.flags]
        return turns.pop() if turns else None

    def hunger(self, group: str) -> float:
        """Above 1 if the search has sent less of this group than its share, and below if more."""
        groups = [each for each in self.groups if each in (*TYPED_GROUPS, "generic")]
        share = self.weight(group) / max(1, sum(map(self.weight, groups)))
        sent = self.coverage.by_group
        return (share * sum(sent[each] for each in groups) + 10) / (sent[group] + 10)

    def lacking(self, name: str) -> set[str]:
        unsupported = self.target.unsupported_options.get(name, set())
        return unsupported | self.target.avoided_options.get(name, set())

    def has(self, *names: str) -> bool:
        return all(map(self.target.can_send, names))
