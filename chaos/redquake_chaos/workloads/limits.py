"""Clients that ask a rate limiter whether a request may pass."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from redquake_chaos.env import Env
from redquake_chaos.workloads import Ending, Refused, Wording
from redquake_chaos.workloads.data import HoldsNothing
from redquake_core.chaos import Settings
from redquake_core.history import Event

_COST = 1
_LIMITED = "limited"


class Limiter(Protocol):
    async def allow(self) -> bool: ...


class LimitedClient:
    def __init__(self, limiter: Limiter) -> None:
        self._limiter = limiter

    def value_for(self, operation: str) -> object:
        return _COST

    async def perform(self, operation: str) -> object:
        if not await self._limiter.allow():
            raise Refused(_LIMITED)
        return _COST


@dataclass(frozen=True)
class LimitWorkload(HoldsNothing):
    recipe: Callable[[Env], Limiter]
    description: str
    operations: tuple[str, ...] = ("request",)

    def client(self, env: Env) -> LimitedClient:
        return LimitedClient(self.recipe(env))

    def final_read(self, settings: Settings) -> Iterable[tuple[int, str]]:
        return [(0, "request")]

    def wording(self, invoke: Event, completion: Event) -> Wording:
        ending = None
        if completion.type == "ok":
            ending = Ending("makes a request and is let through", "is let through", "allowed")
        elif completion.error == _LIMITED:
            ending = Ending("makes a request and is refused", "is refused", "refused")
        return Wording("makes a request", ending)
