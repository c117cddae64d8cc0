"""A step such as `buy 100 times`, with which a short story can use up a large quota."""

from redquake_chaos.actors.env import Env

MAX_TOLD_ONE_BY_ONE = 8


def once_and_past(operation: str, quota: int) -> tuple[str, str]:
    """A workload's `operations`: one, and enough in a row to be refused."""
    return operation, f"{operation} {quota + 1} times"


def go_on_with(operation: str, env: Env) -> None:
    """Call this on success. Each is recorded by itself, and the first refusal ends them."""
    match operation.split():
        case [name, times, "times"] if int(times) > 1:
            env.do_next(f"{name} {int(times) - 1} times")
