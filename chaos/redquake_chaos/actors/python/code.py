"""A user's code, as a scenario holds it."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from traceback import walk_stack
from typing import Any

from redquake_chaos.actors.python.client_env import ClientEnv

CODES = "__redquake_codes__"  # in a module: those that it made as it ran, in order


@dataclass(frozen=True, eq=False)
class UserCode:
    factory: Callable[[ClientEnv], Any]  # plain or async; once for each client
    errors: tuple[type[BaseException], ...] = ()  # that a fault explains, beside the known ones
    # Runs beside the user's object, and gives the one whose methods are called. This is the place
    # to look at that object, and to turn what it returns into plain data.
    adapter: Callable[[Any, ClientEnv], object] = lambda built, env: built
    patience_s: float = 120  # a call that takes longer is stuck

    def __post_init__(self) -> None:
        """A client that runs the same module makes its own, so nothing need be pickled."""
        if (namespace := defining_namespace()).get("__name__") != "__main__":
            namespace.setdefault(CODES, []).append(self)


def defining_namespace() -> dict[str, Any]:
    """The globals of the module that is being run."""
    frames = (frame for frame, _ in walk_stack(sys._getframe()))
    return next((each.f_globals for each in frames if each.f_code.co_name == "<module>"), {})


def then(result: Any, convert: Callable[[Any], Any]) -> Any:
    """For an adapter: convert what a user's function gave, at once or when it has been awaited."""

    async def later() -> Any:
        return convert(await result)

    return later() if inspect.isawaitable(result) else convert(result)
