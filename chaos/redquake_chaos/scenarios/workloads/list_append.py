"""Clients whose transactions append to lists and read them, so that reads show every order."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from redquake_chaos.actors.client import Refused, Session, Word
from redquake_chaos.actors.env import Env
from redquake_chaos.actors.routing import ClusterConnection
from redquake_chaos.scenarios.workloads import BasicWorkload, Ending, Wording
from redquake_checkers.values import show
from redquake_checkers.witness import listed
from redquake_core.history import Event
from redquake_reference.wire import Reply

Recipe = Callable[[Session, Sequence[Sequence[Word]]], Awaitable[list[Reply] | None]]

_STEPS = ("append x", "read x", "append y", "read y")
_TRANSACTIONS = tuple(
    f"txn {' and '.join(steps)}" for length in (1, 2) for steps in product(_STEPS, repeat=length)
)


def steps_of(operation: str, values: Iterator[int]) -> list[list[Any]]:
    steps = (step.split() for step in operation.removeprefix("txn ").split(" and "))
    return [
        ["r", key, None] if verb == "read" else ["append", key, next(values)] for verb, key in steps
    ]


def commands_for(steps: Iterable[Sequence[Any]]) -> list[Sequence[Word]]:
    return [
        ("LRANGE", key, 0, -1) if verb == "r" else ("RPUSH", key, element)
        for verb, key, element in steps
    ]


class ListAppendClient:
    def __init__(self, recipe: Recipe, env: Env) -> None:
        self._run = recipe
        self._primary = env.primary()
        # A user's stack may shard its keys, and a transaction's must lie together.
        self._tag = "{txn}" if env.world == "compose" else ""
        self._values = env.unique_values()
        self._steps: list[list[Any]] = []

    def value_for(self, operation: str) -> object:
        self._steps = steps_of(operation, self._values)
        return self._steps

    async def perform(self, operation: str) -> object:
        commands = commands_for([verb, self._tag + key, each] for verb, key, each in self._steps)
        if isinstance(self._primary, ClusterConnection):
            await self._primary.call("EXISTS", self._tag)  # which finds the node for a session
        replies: list[Any] | None = await self._run(await self._primary.session(), commands)
        if replies is None:
            raise Refused("the transaction was aborted")
        return [
            [verb, key, list(map(int, reply)) if verb == "r" else element]
            for (verb, key, element), reply in zip(self._steps, replies, strict=True)
        ]


@dataclass(frozen=True)
class ListAppendWorkload(BasicWorkload):
    recipe: Recipe
    description: str
    operations: tuple[str, ...] = _TRANSACTIONS
    final = ("txn read x and read y", "txn append x")

    def client(self, env: Env) -> ListAppendClient:
        return ListAppendClient(self.recipe, env)

    def wording(self, invoke: Event, completion: Event) -> Wording:
        return transaction_wording(invoke, completion)


def transaction_wording(invoke: Event, completion: Event) -> Wording:
    asked = [
        f"read {key}" if verb == "r" else f"append {value} to {key}"
        for verb, key, value in invoke.value
    ]
    ending = None
    if completion.type == "ok":
        done = [
            f"reads {show(value)} from {key}" if verb == "r" else f"appends {value} to {key}"
            for verb, key, value in completion.value
        ]
        reads = [
            f"{show(value)} from {key}" for verb, key, value in completion.value if verb == "r"
        ]
        end = f"finishes, having read {listed(reads)}" if reads else "finishes its transaction"
        verbs = ("read" if verb == "r" else verb for verb, _, _ in invoke.value)
        label = ", ".join(dict.fromkeys(verbs))
        ending = Ending(listed(done), end, label)
    return Wording(f"starts to {listed(asked)}", ending, "transaction")
