"""Clients that move money between accounts, and read them all at once."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations

from redquake_chaos.actors.client import Refused
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.transfers import ACCOUNTS, CountingOnRollback, Unwatched
from redquake_chaos.scenarios.workloads import BasicWorkload, Ending, Wording
from redquake_checkers.witness import listed
from redquake_core.history import Event

AMOUNT = 30
BANKING = (*(f"transfer {payer} {payee}" for payer, payee in permutations(ACCOUNTS, 2)), "read")

_DECLINED = "the money is not there, or an account has changed"


class BankClient:
    def __init__(self, bank: Unwatched) -> None:
        self._bank = bank

    def value_for(self, operation: str) -> object:
        match operation.split():
            case ["transfer", payer, payee]:
                return {"from": payer, "to": payee, "amount": AMOUNT}
            case ["convert", account]:
                return account
        return {}

    async def perform(self, operation: str) -> object:
        match operation.split():
            case ["transfer", payer, payee]:
                if not await self._bank.transfer(payer, payee, AMOUNT):
                    raise Refused(_DECLINED)
            case ["convert", account] if isinstance(self._bank, CountingOnRollback):
                await self._bank.convert(account)
            case _:
                return dict(zip(ACCOUNTS, await self._bank.read(), strict=True))
        return self.value_for(operation)


@dataclass(frozen=True)
class BankWorkload(BasicWorkload):
    recipe: Callable[[Env], Unwatched]
    description: str
    operations: tuple[str, ...] = BANKING
    final = ("read", "transfer a b")

    def client(self, env: Env) -> BankClient:
        return BankClient(self.recipe(env))

    def wording(self, invoke: Event, completion: Event) -> Wording:
        value = completion.value
        if invoke.f == "transfer":
            what = f"{value['amount']} from {value['from']} to {value['to']}"
            start, label = f"starts to move {what}", f"{value['from']} → {value['to']}"
            ending = Ending(f"moves {what}", "finishes its transfer", label)
        elif invoke.f == "convert":
            what = f"account {value} into a hash with the same balance"
            start = f"starts to turn {what}"
            ending = Ending(f"turns {what}", f"has turned {what}", "converted")
        else:
            start = "starts to read the accounts"
            read = "reads " + listed([f"{each} in {name}" for name, each in value.items()] or ["?"])
            ending = Ending(read, read, f"total {sum(value.values())}")
        return Wording(start, ending if completion.type == "ok" else None)
