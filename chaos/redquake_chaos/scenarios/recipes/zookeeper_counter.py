import asyncio
from contextlib import suppress
from typing import Any

from redquake_chaos.actors.client import CommandError
from redquake_chaos.actors.env import Env
from redquake_chaos.actors.python.actor import PythonActor
from redquake_chaos.actors.python.code import UserCode
from redquake_chaos.scenarios.recipes.fenced_counter import FencedStore
from redquake_worlds.systems.zookeeper import ZOOKEEPER

_SHORTEST_SESSION_S = 1.0


def _holder(env: object) -> object:
    from redquake_chaos.scenarios.recipes.kazoo_holder import Holder  # kazoo is an extra

    return Holder()


_KAZOO = UserCode(_holder)


class ZooKeeperCounter(FencedStore):
    """Sound: a session can expire under its holder, but the next holder's node has a higher number.

    After any error it starts anew with another session, as a node of its own may be left behind.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._session_s = max(self.lease_ms / 1000, _SHORTEST_SESSION_S)
        self._patience_s = self._session_s + env.settings.timeout_ms / 1000
        self._kazoo = PythonActor(_KAZOO, env)
        self._is_prepared = False
        nodes = ["{}:{}".format(*env.addresses[node]) for node in env.system.running(ZOOKEEPER)]
        first = env.client % len(nodes)
        self._hosts = ",".join(nodes[first:] + nodes[:first])

    async def increment(self) -> int | None:
        token = await self._call("acquire", self.lease_ms / 1000)
        if token is None:
            return None
        try:
            return await self.add_one(token)
        finally:
            with suppress(CommandError):
                await self._call("release")

    async def _call(self, method: str, *args: object) -> Any:
        if not self._is_prepared:
            await self._kazoo.call("prepare", self._hosts, self._session_s)
            self._is_prepared = True
        try:
            async with asyncio.timeout(self._patience_s):
                return await self._kazoo.call(method, *args)
        except (CommandError, TimeoutError) as error:
            self._kazoo.stop()
            self._is_prepared = False
            raise CommandError(str(error) or "timed out") from None
