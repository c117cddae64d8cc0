"""The seam between a workload and a user's code, which may run in another process."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol
from weakref import WeakValueDictionary

from redquake_chaos.actors.env import Env
from redquake_chaos.actors.python.client_env import ClientEnv


@dataclass(frozen=True)
class UserCode:
    factory: Callable[[ClientEnv], Any]  # plain or async; once for each client
    errors: tuple[type[BaseException], ...] = ()  # that a fault explains, beside the known ones
    # Runs beside the user's object, and gives the one whose methods are called. This is the place
    # to look at that object, and to turn what it returns into plain data.
    adapter: Callable[[Any, ClientEnv], object] = lambda built, env: built
    patience_s: float = 120  # a call that takes longer is stuck

    def __post_init__(self) -> None:
        CODES[id(self)] = self


CODES: WeakValueDictionary[int, UserCode] = WeakValueDictionary()  # a fork keeps each one's id


class Actor(Protocol):
    async def call(self, method: str, /, *args: object, **kwargs: object) -> Any:
        """Call a method, plain or async, having first built the object if no call has yet.

        Arguments and results are plain data. `Refused` passes through. Any other exception comes
        out as a `CommandError` that makes the operation `info`; if no fault explains it, the actor
        has also recorded a `client-error`, which no scenario survives.
        """


def actor_for(code: UserCode, env: Env) -> Actor:
    """Call this on the client's own host, once."""
    if env.world == "sim":
        from redquake_chaos.actors.python.simulated import SimActor

        return SimActor(code, env)
    from redquake_chaos.actors.python.process import ProcessActor

    return ProcessActor(code, env)


def then(result: Any, convert: Callable[[Any], Any]) -> Any:
    """For an adapter: convert what a user's function gave, at once or when it has been awaited."""

    async def later() -> Any:
        return convert(await result)

    return later() if inspect.isawaitable(result) else convert(result)
