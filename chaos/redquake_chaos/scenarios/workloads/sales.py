"""Clients that each try to buy one unit of a small stock."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from redquake_chaos.actors.client import Refused
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.workloads import Ending, Wording
from redquake_chaos.scenarios.workloads.data import HoldsNothing, values_of_its_own
from redquake_chaos.scenarios.workloads.in_a_row import MAX_TOLD_ONE_BY_ONE, go_on_with
from redquake_core.chaos import Settings
from redquake_core.history import Event
from redquake_core.text import counted

_SOLD_OUT = "sold out"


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
        self._orders = values_of_its_own(env)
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
        go_on_with(operation, self._env)
        return {"order": self._order}


@dataclass(frozen=True)
class SaleWorkload(HoldsNothing):
    recipe: Callable[[Env], Sale]
    description: str
    stock: int
    operations: tuple[str, ...] = ("buy",)

    def client(self, env: Env) -> Buyer:
        return Buyer(self.recipe(env), self.stock, env)

    def final_read(self, settings: Settings) -> Iterable[tuple[int, str]]:
        return [(0, "read")]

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
            got, routine = f"a unit, as {order}", self.stock > MAX_TOLD_ONE_BY_ONE
            ending = Ending(f"buys {got}", f"gets {got}", "bought", routine)
        elif completion.error == _SOLD_OUT:
            ending = Ending("tries to buy, but all is sold", "hears that all is sold", _SOLD_OUT)
        return Wording("starts to buy a unit", ending, order)
