"""`sale_scenario` and `rate_limit_scenario`: clients that ask for more than there is."""

import dataclasses
from functools import partial
from typing import Any, Unpack

from redquake_chaos.actors.choosing import actor_for
from redquake_chaos.actors.env import Env
from redquake_chaos.actors.python.client_env import ClientEnv
from redquake_chaos.actors.python.code import UserCode, then
from redquake_chaos.scenarios.claims import all_of, never_oversold, within_limit
from redquake_chaos.scenarios.recipes.sales import STOCK
from redquake_chaos.scenarios.user.checks import checked_count, int_or_text, require_methods
from redquake_chaos.scenarios.user.defining import Factory, Options, name_of_function, own_scenario
from redquake_chaos.scenarios.user.lockouts import lets_in_again, quiet_spells_ms
from redquake_chaos.scenarios.user.sources import OwnScenario
from redquake_chaos.scenarios.workloads.quotas import LimitWorkload, SaleWorkload, once_and_past
from redquake_checkers.checking import settle_terms
from redquake_checkers.invariants.rate import SLACK_MS
from redquake_core.errors import UsageError

_MAX_QUOTA = 1000
_WHY_NO_MORE = ", so that a story can use it up"


def sale_scenario(
    make_sale: Factory, stock: int = STOCK, **options: Unpack[Options]
) -> OwnScenario:
    """Claim that a sale is never oversold, and that every unit is either sold or left.

    `make_sale(env)` gives each client's view of it, plain or async: `open(stock)`, which one client
    calls first; `buy(order)`, which says whether it got a unit; `left()`; and perhaps `orders()`.
    """
    checked_count("stock", stock, _MAX_QUOTA, _WHY_NO_MORE)

    def workload(code: UserCode) -> SaleWorkload:
        recipe = partial(_ActorSale, dataclasses.replace(code, adapter=_Sale))
        description = f"the sale from {name_of_function(make_sale)}"
        return SaleWorkload(recipe, description, stock, once_and_past("buy", stock))

    scenario = own_scenario(make_sale, workload, never_oversold(stock), **options)
    return dataclasses.replace(scenario, opening=("open",))


def rate_limit_scenario(
    make_limiter: Factory,
    *,
    burst: int,
    rate: float,
    slack_ms: float = SLACK_MS,
    recovers_within_s: float | None = None,
    **options: Unpack[Options],
) -> OwnScenario:
    """Claim that in no window do more requests pass than `burst`, and `rate` more each second.

    `make_limiter(env)` gives each client's limiter: anything with `allow()`, plain or async.
    `slack_ms` is how far its clock may be out, such as 1000 if it reads whole seconds.
    It must also let a caller in after `recovers_within_s` with no request: by default, three times
    as long as the burst takes to refill, and at least 10 s.
    """
    checked_count("burst", burst, _MAX_QUOTA, _WHY_NO_MORE)
    settle_terms("rate", {"burst": burst, "rate": rate, "slack_ms": slack_ms})
    spells_ms = quiet_spells_ms(burst, rate, slack_ms, recovers_within_s)
    claim = within_limit(burst, rate, slack_ms)
    if spells_ms:
        claim = all_of([claim, lets_in_again(spells_ms)])

    def workload(code: UserCode) -> LimitWorkload:
        recipe = partial(_ActorLimiter, dataclasses.replace(code, adapter=_Limiter))
        description = f"the limiter from {name_of_function(make_limiter)}"
        return LimitWorkload(recipe, description, burst, once_and_past("request", burst), spells_ms)

    return own_scenario(make_limiter, workload, claim, **options)


class _Sale:
    """Beside the user's object."""

    def __init__(self, sale: Any, env: ClientEnv) -> None:
        require_methods(sale, "open", "buy", "left")
        self._sale = sale

    def open(self, stock: int) -> Any:
        return then(self._sale.open(stock), lambda result: None)

    def buy(self, order: int) -> Any:
        return then(self._sale.buy(str(order)), partial(_yes_or_no, method="buy"))

    def left(self) -> Any:
        return then(self._sale.left(), _units)

    def orders(self) -> Any:
        return then(self._sale.orders(), _orders) if hasattr(self._sale, "orders") else None


def _units(left: object) -> int:
    """None is what GET gives once a server has lost the count."""
    rule = "left must give a number of units"
    if isinstance(units := int_or_text(0 if left is None else left, rule), str):
        raise UsageError(f"{rule}, not {units!r:.80}")
    return units


def _orders(orders: Any) -> list[int | str]:
    """Sorted, since a set has another order in each process."""
    rule = "orders must give the orders that buy was given"
    return sorted((int_or_text(order, rule) for order in orders), key=repr)


class _ActorSale:
    """The workload's side."""

    def __init__(self, code: UserCode, env: Env) -> None:
        self._call = actor_for(code, env).call

    async def open(self, stock: int) -> None:
        await self._call("open", stock)

    async def buy(self, order: int) -> bool:
        return bool(await self._call("buy", order))

    async def read(self) -> object:
        left, orders = await self._call("left"), await self._call("orders")
        return left if orders is None else {"left": left, "orders": orders}


class _Limiter:
    def __init__(self, limiter: Any, env: ClientEnv) -> None:
        require_methods(limiter, "allow")
        self._limiter = limiter

    def allow(self) -> Any:
        return then(self._limiter.allow(), partial(_yes_or_no, method="allow"))


class _ActorLimiter:
    def __init__(self, code: UserCode, env: Env) -> None:
        self._call = actor_for(code, env).call

    async def allow(self) -> bool:
        return bool(await self._call("allow"))


def _yes_or_no(answer: object, method: str) -> bool:
    """Anything looser, such as a list of replies, would read as a yes whatever it said."""
    if answer is not None and answer not in (False, True):
        raise UsageError(f"{method} must give True or False, not {answer!r:.80}")
    return bool(answer)
