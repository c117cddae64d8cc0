"""Clients that put items in a queue with a priority, and take out the most urgent."""

from collections.abc import Callable
from dataclasses import dataclass

from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.queue_priority import SortedSetQueue
from redquake_chaos.scenarios.workloads import BasicWorkload, Ending, Wording
from redquake_core.history import Event

_UNTIL_EMPTY = "dequeue all"


class PriorityClient:
    def __init__(self, queue: SortedSetQueue, env: Env) -> None:
        self._queue = queue
        self._do_next = env.do_next
        self._items = env.unique_values()
        self._adding = [0, 0]

    def value_for(self, operation: str) -> object:
        if operation.startswith("dequeue"):
            return "?"
        self._adding = [int(operation.removeprefix("enqueue ")), next(self._items)]
        return self._adding

    async def perform(self, operation: str) -> object:
        if operation.startswith("enqueue"):
            await self._queue.enqueue(*self._adding)
            return self._adding
        taken = await self._queue.dequeue()
        if taken and operation == _UNTIL_EMPTY:
            self._do_next(operation)
        return taken


@dataclass(frozen=True)
class PriorityWorkload(BasicWorkload):
    recipe: Callable[[Env], SortedSetQueue]
    description: str
    operations: tuple[str, ...] = ("enqueue 1", "enqueue 2", "enqueue 3", "dequeue", "dequeue")
    final = (_UNTIL_EMPTY,)

    def client(self, env: Env) -> PriorityClient:
        return PriorityClient(self.recipe(env), env)

    def wording(self, invoke: Event, completion: Event) -> Wording:
        match completion.value:
            case [priority, number]:
                item, label = f"item {number} of priority {priority}", f"item {number}"
            case _:
                item = label = "nothing"
        if invoke.f == "enqueue":
            start = f"starts to add {item}"
            ending = Ending(f"adds {item}", f"has added {item}", f"added {label}")
        else:
            start = "asks for the most urgent item"
            ending = Ending(f"takes {item}", f"gets {item}", f"took {label}")
        return Wording(start, ending if completion.type == "ok" else None)
