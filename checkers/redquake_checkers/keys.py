"""Splits a history whose keys are independent, and judges the parts."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from redquake_checkers.checker import Checker, Shape
from redquake_checkers.entry import BadHistory
from redquake_checkers.judgement import Judgement
from redquake_checkers.limits import LimitReached, Limits
from redquake_checkers.operations import Operation
from redquake_checkers.values import SEQUENCES, freeze, is_pair, show

_LEAST_SHARE_S = 0.5


def split_by_key(
    operations: list[Operation], checker: Checker, independent: bool | None, limits: Limits
) -> list[list[Operation]]:
    """Keys are in a `key` field, or in `[key value]` pairs, which are then taken apart."""
    if checker.transactional or independent is False:
        return [operations]
    if all(operation.key is None for operation in operations):
        if not (independent or _holds_pairs(operations, checker)):
            return [operations]
        for operation in limits.paced(operations):
            _unwrap(operation, checker)
    parts: defaultdict[Hashable, list[Operation]] = defaultdict(list)
    for operation in limits.paced(operations):
        if operation.key is None:
            raise BadHistory(operation.line, "this operation has no key, though others have one")
        parts[freeze(operation.key)].append(operation)
    return list(parts.values())


def _holds_pairs(operations: list[Operation], checker: Checker) -> bool:
    """Tell `[key value]` from a value that is a list of two, by the invocations alone."""
    shapes = checker.shapes
    if shapes is None or not checker.tells_pairs:
        return False
    if not checker.queries:  # a mutex, whose operations take no argument
        return all(_names_only_a_key(operation.input) for operation in operations)
    queries = [operation.input for operation in operations if operation.f in checker.queries]
    if any(map(_names_only_a_key, queries)):
        return True
    if len(queries) == len(operations):
        return all(map(_is_keyed_transaction, queries))
    updates = [operation for operation in operations if operation.f not in checker.queries]
    if not all(_is_keyed_update(update.input, shapes.get(update.f)) for update in updates):
        return False
    # Queries that name no key speak against pairs, but less than `cas [key [old new]]` speaks for.
    return not queries or any(update.f == "cas" for update in updates)


def _names_only_a_key(value: Sequence[object]) -> bool:
    return _is_keyed(value) and value[1] is None


def _is_keyed_update(value: Sequence[object], shape: Shape | None) -> bool:
    return (
        _is_keyed(value)
        and not isinstance(value[0], SEQUENCES)
        and (shape is None or shape.fits(value[1]))
    )


def _is_keyed(value: Sequence[object]) -> bool:
    return is_pair(value) and value[0] is not None


def _is_keyed_transaction(value: Sequence[object]) -> bool:
    return (
        _is_keyed(value)
        and not isinstance(value[0], SEQUENCES)
        and isinstance(steps := value[1], SEQUENCES)
        and all(isinstance(step, SEQUENCES) for step in steps)
    )


def _unwrap(operation: Operation, checker: Checker) -> None:
    if not _is_keyed(operation.input):
        raise BadHistory(operation.line, _not_a_pair(operation.input, "key"))
    operation.key, operation.input = operation.input
    output = operation.output
    answered = operation.type == "ok" and operation.f in checker.queries
    if is_pair(output) and freeze(output[0]) == freeze(operation.key):
        operation.output = output[1]
    elif answered:
        raise BadHistory(operation.value_line, _not_a_pair(output, show(operation.key)))
    operation.value = operation.output if answered else operation.input


def _not_a_pair(value: object, key: str) -> str:
    return (
        f"expected a [{key} value] pair, not {show(value)}; "
        "if the history has no keys, say --no-independent"
    )


def judge_parts(parts: Sequence[Callable[[], Judgement]], limits: Limits) -> Judgement:
    """Invalid, or in doubt, if any part is. A hard part waits until the others are done."""
    if len(parts) == 1:
        return parts[0]()
    judgements = []
    waiting = [(part, len(parts) - number) for number, part in enumerate(parts)]
    for part, sharers in waiting:  # the list grows
        limits.check()
        try:
            with limits.within(max(_LEAST_SHARE_S, limits.seconds_left / (sharers or 1))):
                judgement = part()
        except LimitReached:
            if not sharers:
                raise
            waiting.append((part, 0))
            continue
        if judgement.verdict == "invalid":
            return judgement
        judgements.append(judgement)
    if doubts := [judgement for judgement in judgements if judgement.is_in_doubt]:
        keys = f"{len(doubts):,} of the {len(judgements):,} keys"
        return Judgement.unknown(f"there is doubt about {keys}; on the first, {doubts[0].reason}")
    # Any other unknown part is one that tested nothing.
    valid = [judgement for judgement in judgements if judgement.verdict == "valid"]
    if not valid:
        return judgements[0]
    whole = Judgement.of([], ", ".join(sorted({each.method for each in valid if each.method})))
    if untested := len(judgements) - len(valid):
        whole.reason = f"but nothing was tested on {untested:,} of the {len(judgements):,} keys"
    elif caveat := next((each.reason for each in valid if each.reason), None):
        whole.reason = f"but on at least one key, {caveat.removeprefix('but ')}"
    return whole
