"""Clients that each add one to a counter, by a read and a write."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from redquake_chaos.actors.client import Refused
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.locked_counter import LockedCounter
from redquake_chaos.scenarios.workloads import BasicWorkload, Ending, Wording
from redquake_checkers.locks import REFUSED
from redquake_core.chaos import Settings
from redquake_core.history import Event


@dataclass
class CounterClient:
    counter: LockedCounter

    def value_for(self, operation: str) -> object:
        return "?"

    async def perform(self, operation: str) -> object:
        value = await self.counter.increment()
        if value is None:
            raise Refused(REFUSED)
        return value


@dataclass(frozen=True)
class CounterWorkload(BasicWorkload):
    recipe: Callable[[Env], LockedCounter]
    description: str
    operations: tuple[str, ...] = ("increment",)

    def client(self, env: Env) -> CounterClient:
        return CounterClient(self.recipe(env))

    def final_read(self, settings: Settings) -> Iterable[tuple[int, str]]:
        return [(settings.lease_ms, "increment")]

    def wording(self, invoke: Event, completion: Event) -> Wording:
        ending = None
        if completion.type == "ok":
            value = completion.value
            ending = Ending(
                f"takes the lock, reads {value - 1}, writes {value} and releases the lock",
                f"finishes, having read {value - 1} and written {value}",
                f"wrote {value}",
            )
        elif completion.error == REFUSED:
            ending = Ending("asks for the lock and is refused", "is refused", "refused")
        return Wording("starts to add 1 to the counter, under the lock", ending)
