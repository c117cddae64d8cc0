"""Clients that nest their acquires, and whose watchdogs renew the lease while they hold."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from redquake_chaos.actors.client import Refused
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.lock_reentrant import Reentrant
from redquake_chaos.scenarios.workloads import Ending, Wording
from redquake_chaos.scenarios.workloads.locks import LockWorkload, spoken_deadline
from redquake_checkers.locks import REFUSED
from redquake_core.history import Event

_MAX_DEPTH = 2
_RENEWALS_A_LEASE = 3


@dataclass
class _Hold:
    until_s: float
    depth: int = 1


class ReentrantClient:
    """As careful as `LockClient`: it counts on the lock only while its lease is running."""

    def __init__(self, recipe: Callable[[Env], Reentrant], env: Env) -> None:
        self._lock = recipe(env)
        self._env = env
        self._loop = asyncio.get_running_loop()
        self._lease_s = env.settings.lease_ms / 1000
        self._hold = _Hold(until_s=0, depth=0)

    def value_for(self, operation: str) -> object | None:
        depth = self._depth(self._hold)
        if depth == (_MAX_DEPTH if operation == "acquire" else 0):
            return None
        owner = {"owner": self._env.client}
        if operation == "release":
            return owner | {"depth": depth}
        return owner | {"lease_ms": self._env.settings.lease_ms, "depth": depth}

    async def perform(self, operation: str) -> object:
        value, hold = self.value_for(operation), self._hold
        until_s = self._loop.time() + self._lease_s
        if operation == "release":
            hold.depth -= 1
            await self._lock.release()
        elif operation == "extend":
            if not await self._lock.extend():
                raise Refused("it is no longer the owner")
            hold.until_s = until_s
        else:
            await self._acquire(hold, until_s)
        return value

    async def _acquire(self, hold: _Hold, until_s: float) -> None:
        if not self._depth(hold):
            hold.depth = 0  # for good, even if a renewal is still on its way
        if not await (self._lock.acquire_again() if hold.depth else self._lock.acquire()):
            raise Refused(REFUSED)
        if self._depth(hold):
            hold.depth, hold.until_s = hold.depth + 1, until_s
        else:
            hold.depth, self._hold = 0, _Hold(until_s)
            self._env.host.spawn(self._renew_while_held(self._hold))

    async def _renew_while_held(self, hold: _Hold) -> None:
        while True:
            await asyncio.sleep(self._lease_s / _RENEWALS_A_LEASE)
            if not (self._depth(hold) and await self._env.beside("extend")):
                return

    def _depth(self, hold: _Hold) -> int:
        return hold.depth if self._loop.time() < hold.until_s else 0


@dataclass(frozen=True)
class ReentrantWorkload(LockWorkload):
    recipe: Callable[[Env], Reentrant]

    def client(self, env: Env) -> ReentrantClient:
        return ReentrantClient(self.recipe, env)

    def wording(self, invoke: Event, completion: Event) -> Wording:
        def nested(start: str, done: str, label: str) -> Wording:
            ending = Ending(done, done, label, is_routine=invoke.f == "extend")
            return Wording(start, ending if completion.type == "ok" else None)

        if invoke.f == "extend":
            renewed = f"has its lease renewed until {spoken_deadline(invoke)}"
            return nested("has its watchdog ask for more time", renewed, "renewed")
        if invoke.f == "acquire" and invoke.value["depth"]:
            again = f"takes the lock once more, until {spoken_deadline(invoke)}"
            return nested("asks for the lock once more", again, "nested")
        if invoke.f == "release" and invoke.value["depth"] > 1:
            inner = "gives up an inner hold, and keeps the lock"
            return nested("starts to give up an inner hold", inner, "unnested")
        return super().wording(invoke, completion)
