"""`multi-register`: transactions of reads and writes over several registers."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from redquake_checkers.checker import ANYTHING, Checker, Settings
from redquake_checkers.judgement import Judgement
from redquake_checkers.keys import judge_parts
from redquake_checkers.linearizability.access import NOTHING, Access
from redquake_checkers.linearizability.decide import METHOD, decide
from redquake_checkers.linearizability.machine import Action, Effect, Machine, State, Step
from redquake_checkers.linearizability.register import judge_register
from redquake_checkers.operations import Operation
from redquake_checkers.transactions import NAMES, REGISTER_VERBS, initial_value, steps_of
from redquake_checkers.values import show
from redquake_checkers.witness import NOT_LINEARIZABLE, finding, named


class _Transaction(NamedTuple):
    operation: Operation
    found: dict[Hashable, Hashable]
    left: dict[Hashable, Hashable]


class _Registers(Machine):
    """The state has a value for each key. An action is (number, value) pairs found, and left."""

    finite = True

    def __init__(self, keys: list[Hashable], initial: object, steps: list[Step]) -> None:
        self._keys = keys
        self.initial = tuple(initial_value(initial, key) for key in keys)
        writes = Counter(chain(enumerate(self.initial), *(step.action[1] for step in steps)))
        # For each value that is written only once: when the last step that needs it begins.
        self._needed_until = {
            pair: step.call for step in steps for pair in step.action[0] if writes[pair] == 1
        }

    def step(self, state: State, action: Action) -> Sequence[State]:
        found, left = action
        for number, value in found:
            if state[number] != value:
                return ()
        if not left:
            return (state,)
        values = list(state)
        for number, value in left:
            values[number] = value
        return (tuple(values),)

    def sure_outcome(self, action: Action) -> Sequence[State]:
        found, left = action
        values = dict(found) | dict(left)
        if len(values) < len(self._keys):
            return ()
        return (tuple(values[number] for number in range(len(values))),)

    def spoils(self, before: State, after: State, now: int, owed: Iterable[Action]) -> bool:
        gone = self._needed_until.keys() & set(enumerate(before)).difference(enumerate(after))
        return bool(gone) and (
            any(self._needed_until[pair] > now for pair in gone)
            or any(found & gone for found, _ in owed)
        )

    def describe(self, state: State) -> str:
        return show(dict(zip(self._keys, state, strict=True)))


def _judge(operations: list[Operation], settings: Settings) -> Judgement:
    parsed = [(op, steps_of(op, REGISTER_VERBS)) for op in settings.limits.paced(operations)]
    transactions = []
    for operation, steps in settings.limits.paced(parsed):
        found: dict[Hashable, Hashable] = {}
        left: dict[Hashable, Hashable] = {}
        for writes, key, value in steps:
            if writes:
                left[key] = value
            elif value != (known := left[key] if key in left else found.setdefault(key, value)):
                sentence = (
                    f"{named(operation)} read {show(value)} from {show(key)}, "
                    f"where it had just seen or written {show(known)}."
                )
                alone = finding(
                    NOT_LINEARIZABLE, [sentence], culprit=operation, states=[show({key: known})]
                )
                return Judgement.of([alone], METHOD)
        if steps and operation.type != "fail":
            transactions.append(_Transaction(operation, found, left))
    if not any(transaction.operation.type == "ok" for transaction in transactions):
        return Judgement.unknown("no transaction that succeeded read or wrote anything")
    parts = [partial(_judge_group, group, settings) for group in _groups(transactions)]
    return judge_parts(parts, settings.limits)


def _groups(transactions: list[_Transaction]) -> list[list[_Transaction]]:
    """Registers that no transaction joins, directly or through others, are independent."""
    leaders: dict[Hashable, Hashable] = {}

    def leader(key: Hashable) -> Hashable:
        while (above := leaders.setdefault(key, key)) != key:
            leaders[key] = leaders[above]
            key = above
        return key

    for _, found, left in transactions:
        first, *others = found | left
        for key in others:
            leaders[leader(key)] = leader(first)
    groups = defaultdict(list)
    for transaction in transactions:
        groups[leader(next(iter(transaction.found or transaction.left)))].append(transaction)
    return list(groups.values())


def _judge_group(transactions: list[_Transaction], settings: Settings) -> Judgement:
    keys = list(dict.fromkeys(key for _, found, left in transactions for key in found | left))
    if len(keys) == 1:
        accesses = [_access(transaction, keys[0]) for transaction in transactions]
        return judge_register(accesses, initial_value(settings.initial, keys[0]), settings.limits)
    numbers = {key: number for number, key in enumerate(keys)}
    wanted = {pair for transaction in transactions for pair in transaction.found.items()}
    steps = []
    for operation, found, left in settings.limits.paced(transactions):
        if operation.type == "info" and wanted.isdisjoint(left.items()):
            continue
        action = tuple(
            frozenset((numbers[key], value) for key, value in values.items())
            for values in (found, left)
        )
        if found:
            effect = Effect.CHANGE if left else Effect.READ
        else:
            effect = Effect.OVERWRITE if len(left) == len(keys) else Effect.UPDATE
        steps.append(Step.of(operation, action, effect))
    return decide(_Registers(keys, settings.initial, steps), steps, settings.limits)


def _access(transaction: _Transaction, key: Hashable) -> Access:
    found, left = transaction.found.get(key, NOTHING), transaction.left.get(key, NOTHING)
    return transaction.operation, found, NOTHING if left == found else left


def _reads(transaction: Operation) -> bool:
    return not all(writes for writes, _, _ in steps_of(transaction, REGISTER_VERBS))


CHECKER = Checker(judge=_judge, shapes=NAMES, queries=NAMES, reads=_reads, initial=ANYTHING)
