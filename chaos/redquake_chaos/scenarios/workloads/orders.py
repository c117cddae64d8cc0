"""Clients that place orders, pay for some, and close those whose time is up.

To place an order is to `send` the message that will close it, and to `ack` that is to close it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from redquake_chaos.actors.client import Refused
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.orders import Orders
from redquake_chaos.scenarios.workloads import Client, Ending, Wording, name_of
from redquake_chaos.scenarios.workloads.delays import DelayClient, DelayWorkload
from redquake_core.history import NS_PER_MS, Event, spoken_time

_NOT_OPEN = "it is not open"


class Customer:
    def __init__(self, workload: DelayWorkload, orders: Orders, env: Env) -> None:
        self._orders = orders
        self._delays = DelayClient(workload, orders, env)
        self._unpaid: list[int] = []

    def value_for(self, operation: str) -> object:
        if operation == "pay":
            return self._unpaid[-1] if self._unpaid else None
        value = self._delays.value_for(operation)
        if name_of(operation) == "send" and isinstance(value, dict):
            self._unpaid.append(value["id"])
        return value

    async def perform(self, operation: str) -> object:
        if operation == "read":
            return await self._orders.ledger()
        if operation != "pay":
            return await self._delays.perform(operation)
        if not await self._orders.pay(order := self._unpaid.pop()):
            raise Refused(_NOT_OPEN)
        return order


@dataclass(frozen=True)
class OrderWorkload(DelayWorkload):
    recipe: Callable[[Env], Orders]
    final: tuple[str, ...] = (*DelayWorkload.final, "read")

    @property
    def operations(self) -> tuple[str, ...]:
        return (*super().operations, "pay", "pay")

    def client(self, env: Env) -> Client:
        return Customer(self, self.recipe(env), env)

    def wording(self, invoke: Event, completion: Event) -> Wording:
        value = invoke.value
        if invoke.f == "send":
            order = f"order {value['id']}"
            what = f"{order}, to be paid within {spoken_time(value['delay_ms'] * NS_PER_MS)}"
            placed = Ending(f"places {what}", f"has placed {order}", order)
            wording = Wording(f"starts to place {what}", placed, order)
        elif invoke.f == "ack":
            what = f"order {value} if it is unpaid"
            done = Ending(f"closes {what}", f"has closed {what}", "close")
            wording = Wording(f"starts to close {what}", done, "closing")
        elif invoke.f == "pay":
            paid = Ending(f"pays for order {value}", f"has paid for order {value}", "paid")
            wording = Wording(f"starts to pay for order {value}", paid, "payment")
            if completion.error == _NOT_OPEN:
                refused = f"cannot pay for order {value}: {_NOT_OPEN}"
                return replace(wording, outcome=Ending(refused, refused, "refused"))
        elif invoke.f == "read":
            read = Ending("reads the ledger", "has read the ledger", "ledger")
            wording = Wording("starts to read the ledger", read)
        else:
            return super().wording(invoke, completion)
        return wording if completion.type == "ok" else replace(wording, outcome=None)
