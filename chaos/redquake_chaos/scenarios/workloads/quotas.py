"""Clients that ask for more than there is: for a unit of a small stock, or to pass a rate limiter.

With a step such as `buy 100 times`, a short story can use up a large quota.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from redquake_chaos.actors.client import Refused
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.workloads import BasicWorkload, Ending, Wording
from redquake_core.history import Event
from redquake_core.text import counted

_MAX_TOLD_ONE_BY_ONE = 8
_SOLD_OUT = "sold out"
_LIMITED = "limited"
_COST = 1
_LONGEST_REAL_WAIT_MS = 60_000


def once_and_past(operation: str, quota: int) -> tuple[str, str]:
    """A workload's `operations`: one, and enough in a row to be refused."""
    return operation, f"{operation} {quota + 1} times"


def _go_on_with(operation: str, env: Env) -> None:
    """Call this on success. Each is recorded by itself, and the first refusal ends them."""
    match operation.split():
        case [name, times, "times"] if int(times) > 1:
            env.do_next(f"{name} {int(times) - 1} times")


class Sale(Protocol):
    async def open(self, stock: int) -> None: ...

    async def buy(self, order: int) -> bool: ...

    async def read(self) -> object:
        """As the `stock` model takes it. Nobody is buying by then."""


class Buyer:
    def __init__(self, sale: Sale, stock: int, env: Env) -> None:
        self._sale = sale
        self._stock = stock
        self._env = env
        self._orders = env.unique_values()
        self._order = 0

    def value_for(self, operation: str) -> object:
        if operation in ("open", "read"):
            return self._stock if operation == "open" else "?"
        self._order = next(self._orders)
        return {"order": self._order}

    async def perform(self, operation: str) -> object:
        if operation == "open":
            await self._sale.open(self._stock)
            return self._stock
        if operation == "read":
            return await self._sale.read()
        if not await self._sale.buy(self._order):
            raise Refused(_SOLD_OUT)
        _go_on_with(operation, self._env)
        return {"order": self._order}


@dataclass(frozen=True)
class SaleWorkload(BasicWorkload):
    recipe: Callable[[Env], Sale]
    description: str
    stock: int
    operations: tuple[str, ...] = ("buy",)
    final = ("read",)

    def client(self, env: Env) -> Buyer:
        return Buyer(self.recipe(env), self.stock, env)

    def wording(self, invoke: Event, completion: Event) -> Wording:
        value, ending = completion.value, None
        if invoke.f == "open":
            opens = f"puts {counted(value, 'unit')} on sale"
            ending = Ending(opens, opens, "opened") if completion.type == "ok" else None
            return Wording("starts to open the sale", ending)
        if invoke.f == "read":
            if completion.type == "ok":
                left = value["left"] if isinstance(value, dict) else value
                found = f"counts {counted(left, 'unit')} left"
                ending = Ending(found, found, f"{left} left")
            return Wording("starts to count the stock", ending, "count")
        order = f"order {value['order']}"
        if completion.type == "ok":
            got, routine = f"a unit, as {order}", self.stock > _MAX_TOLD_ONE_BY_ONE
            ending = Ending(f"buys {got}", f"gets {got}", "bought", routine)
        elif completion.error == _SOLD_OUT:
            ending = Ending("tries to buy, but all is sold", "hears that all is sold", _SOLD_OUT)
        return Wording("starts to buy a unit", ending, order)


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
        _go_on_with(operation, self._env)
        return _COST


@dataclass(frozen=True)
class LimitWorkload(BasicWorkload):
    recipe: Callable[[Env], Limiter]
    description: str
    burst: int
    operations: tuple[str, ...] = ("request",)
    quiet_spells_ms: tuple[int, ...] = ()  # after each, the final reader tries again if refused
    final = ("request",)

    def client(self, env: Env) -> LimitedClient:
        spells_ms = self.quiet_spells_ms if env.client == env.settings.clients else ()
        if env.world != "sim" and is_for_simulation_only(spells_ms):
            spells_ms = ()
        return LimitedClient(self.recipe(env), env, spells_ms)

    def wording(self, invoke: Event, completion: Event) -> Wording:
        ending = None
        if completion.type == "ok":
            routine = self.burst > _MAX_TOLD_ONE_BY_ONE
            ending = Ending(
                "makes a request and is let through", "is let through", "passed", routine
            )
        elif completion.error == _LIMITED:
            ending = Ending("makes a request and is refused", "is refused", "refused")
        return Wording("makes a request", ending)
