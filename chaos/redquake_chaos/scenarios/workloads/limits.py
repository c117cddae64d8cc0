"""Clients that ask a rate limiter whether a request may pass."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from redquake_chaos.actors.client import Refused
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.workloads import Ending, Wording
from redquake_chaos.scenarios.workloads.data import HoldsNothing
from redquake_chaos.scenarios.workloads.in_a_row import MAX_TOLD_ONE_BY_ONE, go_on_with
from redquake_core.chaos import Settings
from redquake_core.history import Event

_COST = 1
_LIMITED = "limited"
_LONGEST_REAL_WAIT_MS = 60_000


def is_for_simulation_only(quiet_spells_ms: Iterable[int]) -> bool:
    """Each story of a real world would have to wait them out."""
    return sum(quiet_spells_ms) > _LONGEST_REAL_WAIT_MS


class Limiter(Protocol):
    async def allow(self) -> bool: ...


class LimitedClient:
    def __init__(self, limiter: Limiter, env: Env, quiet_spells_ms: Iterable[int]) -> None:
        self._limiter = limiter
        self._quiet_spells_ms = iter(quiet_spells_ms)
        self._env = env

    def value_for(self, operation: str) -> object:
        return _COST

    async def perform(self, operation: str) -> object:
        if not await self._limiter.allow():
            if quiet_ms := next(self._quiet_spells_ms, 0):
                self._env.do_later(quiet_ms + 1, operation)
            raise Refused(_LIMITED)
        go_on_with(operation, self._env)
        return _COST


@dataclass(frozen=True)
class LimitWorkload(HoldsNothing):
    recipe: Callable[[Env], Limiter]
    description: str
    burst: int
    operations: tuple[str, ...] = ("request",)
    quiet_spells_ms: tuple[int, ...] = ()  # after each, the final reader tries again if refused

    def client(self, env: Env) -> LimitedClient:
        spells_ms = self.quiet_spells_ms if env.client == env.settings.clients else ()
        if env.world != "sim" and is_for_simulation_only(spells_ms):
            spells_ms = ()
        return LimitedClient(self.recipe(env), env, spells_ms)

    def final_read(self, settings: Settings) -> Iterable[tuple[int, str]]:
        return [(0, "request")]

    def wording(self, invoke: Event, completion: Event) -> Wording:
        ending = None
        if completion.type == "ok":
            routine = self.burst > MAX_TOLD_ONE_BY_ONE
            ending = Ending(
                "makes a request and is let through", "is let through", "passed", routine
            )
        elif completion.error == _LIMITED:
            ending = Ending("makes a request and is refused", "is refused", "refused")
        return Wording("makes a request", ending)
