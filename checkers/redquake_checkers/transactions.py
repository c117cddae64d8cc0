"""A transaction's value is a list of steps, such as `[[r x 1] [w y 2]]`."""

from collections.abc import Hashable, Mapping
from typing import Any

from redquake_checkers.checker import Shape
from redquake_checkers.entry import BadHistory
from redquake_checkers.operations import Operation
from redquake_checkers.values import SELF_FROZEN, SEQUENCES, freeze, keyword, show

# Jepsen may call a transaction that only reads, or only writes, by that name, or by none.
NAMES: dict[str | None, Shape | None] = dict.fromkeys(("txn", "read", "write", None))

# Whether each verb writes.
REGISTER_VERBS = {"r": False, "read": False, "w": True, "write": True}
LIST_VERBS = {"r": False, "read": False, "append": True}

# Whether it writes, the frozen key, and the frozen value.
TransactionStep = tuple[bool, Hashable, Any]


def steps_of(operation: Operation, verbs: Mapping[str, bool]) -> list[TransactionStep]:
    """The steps of a transaction. Unless it succeeded, its reads say nothing and are left out."""
    if not isinstance(operation.value, SEQUENCES):
        cause = f"a transaction must be a list of steps, not {show(operation.value)}"
        raise BadHistory(operation.value_line, cause)
    steps = []
    for step in operation.value:
        if not isinstance(step, SEQUENCES) or len(step) != 3 or type(step[0]) is not str:
            raise BadHistory(
                operation.value_line, f"a step must be [verb key value], not {show(step)}"
            )
        verb, key, value = step
        writes = verbs.get(verb)
        if writes is None and (writes := verbs.get(keyword(verb))) is None:
            cause = f"the model does not know the step {show(verb)}; it has {', '.join(verbs)}"
            raise BadHistory(operation.value_line, cause)
        if writes or operation.type == "ok":
            key = key if type(key) in SELF_FROZEN else freeze(key)
            steps.append((writes, key, value if type(value) in SELF_FROZEN else freeze(value)))
    return steps


def initial_value(initial: Any, key: Hashable) -> Hashable:
    """`initial` is the value of every register, or a map with the value of each."""
    if isinstance(initial, dict):
        return freeze(initial.get(key, initial.get(show(key))))  # JSON's keys are all strings
    return freeze(initial)
