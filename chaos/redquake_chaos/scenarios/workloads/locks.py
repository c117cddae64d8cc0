"""Clients that take and release one lock."""

import asyncio
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from redquake_chaos.actors.client import Refused
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.lock import LockRecipe
from redquake_chaos.scenarios.workloads import Client, Ending, Holding, Wording
from redquake_checkers.locks import REFUSED, holds_in
from redquake_core.chaos import Settings
from redquake_core.history import NS_PER_MS, Event, spoken_time

_WAIT_PAST_LEASE_MS = 100


class LockClient:
    """A careful user: it releases only while, by its own clock, its lease is still running.

    So a recipe is never blamed for a client that overstays. It takes a fault to break it.
    """

    def __init__(self, recipe: Callable[[Env], LockRecipe], env: Env) -> None:
        self._lock = recipe(env)
        self._clock_s = asyncio.get_running_loop().time
        self._lease_s = env.settings.lease_ms / 1000
        self._held_until_s = -math.inf
        self._values = {
            "acquire": {"owner": env.client, "lease_ms": env.settings.lease_ms},
            "release": {"owner": env.client},
        }

    def value_for(self, operation: str) -> object | None:
        holding = self._clock_s() < self._held_until_s
        return self._values[operation] if holding == (operation == "release") else None

    async def perform(self, operation: str) -> object:
        if operation == "acquire":
            asked_s = self._clock_s()
            if not await self._lock.acquire():
                raise Refused(REFUSED)
            self._held_until_s = asked_s + self._lease_s
        else:
            self._held_until_s = -math.inf
            await self._lock.release()
        return self._values[operation]


@dataclass(frozen=True)
class LockWorkload:
    recipe: Callable[[Env], LockRecipe]
    description: str
    operations: tuple[str, ...] = ("acquire", "release")

    def client(self, env: Env) -> Client:
        return LockClient(self.recipe, env)

    def final_read(self, settings: Settings) -> Iterable[tuple[int, str]]:
        return [(settings.lease_ms + _WAIT_PAST_LEASE_MS, "acquire")]

    def wording(self, invoke: Event, completion: Event) -> Wording:
        return lock_wording(invoke, completion)

    def holdings(self, history: Sequence[Event]) -> Iterable[Holding]:
        return holdings_in(history)


def lock_wording(invoke: Event, completion: Event) -> Wording:
    if invoke.f == "release":
        released = Ending("releases the lock", "finishes its release", "released")
        return Wording("starts to release the lock", released if completion.type == "ok" else None)
    ending = None
    if completion.type == "ok":
        until = spoken_deadline(invoke)
        ending = Ending(f"takes the lock until {until}", f"gets the lock until {until}", "acquired")
    elif completion.error == REFUSED:
        ending = Ending("asks for the lock and is refused", "is refused", "refused")
    return Wording("asks for the lock", ending)


def holdings_in(history: Sequence[Event]) -> Iterable[Holding]:
    for hold in holds_in(history):
        given_up = None if hold.ran_out else hold.release
        handed_back = given_up and _succeeded_by(given_up, hold.deadline_ns, history)
        lapses_ns = None if handed_back else hold.deadline_ns
        yield Holding(hold.grant, given_up, lapses_ns, "lease runs out")


def spoken_deadline(invoke: Event) -> str:
    return spoken_time(invoke.time + invoke.value["lease_ms"] * NS_PER_MS)


def _succeeded_by(invoke: Event, time_ns: int, history: Sequence[Event]) -> bool:
    later = (history[index] for index in range(invoke.index + 1, len(history)))
    completion = next(event for event in later if event.process == invoke.process)
    return completion.type == "ok" and completion.time < time_ns
