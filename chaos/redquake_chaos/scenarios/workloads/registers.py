"""Clients that read and write one value."""

from collections.abc import Callable
from dataclasses import dataclass

from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.registers import PrimaryReads
from redquake_chaos.scenarios.workloads import BasicWorkload, Ending, Wording
from redquake_core.history import Event


class RegisterClient:
    def __init__(self, recipe: Callable[[Env], PrimaryReads], env: Env) -> None:
        self._register = recipe(env)
        self._values = env.unique_values()
        self._writing = 0

    def value_for(self, operation: str) -> object:
        if operation == "read":
            return "?"
        self._writing = next(self._values)
        return self._writing

    async def perform(self, operation: str) -> object:
        if operation == "read":
            return await self._register.read()
        await self._register.write(self._writing)
        return self._writing


@dataclass(frozen=True)
class RegisterWorkload(BasicWorkload):
    recipe: Callable[[Env], PrimaryReads]
    description: str
    operations: tuple[str, ...] = ("write", "read")
    final = ("read", "write")

    def client(self, env: Env) -> RegisterClient:
        return RegisterClient(self.recipe, env)

    def wording(self, invoke: Event, completion: Event) -> Wording:
        value = "nil" if completion.value is None else completion.value
        if invoke.f == "write":
            start, noun = f"starts to write {value}", f"write of {value}"
            ending = Ending(f"writes {value}", f"hears that {value} is written", f"wrote {value}")
        else:
            start, noun = "starts to read", f"read of {value}"
            ending = Ending(f"reads {value}", f"reads {value}", f"read {value}")
        return Wording(start, ending if completion.type == "ok" else None, noun)
