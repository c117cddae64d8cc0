import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from redquake_chaos.actors.client import CommandError
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.fenced_counter import FencedStore
from redquake_worlds.systems.zookeeper import ZOOKEEPER

if TYPE_CHECKING:
    from redquake_worlds.process.child import ChildProcess

_SHORTEST_SESSION_S = 1.0


class ZooKeeperCounter(FencedStore):
    """Sound: a session can expire under its holder, but the next holder's node has a higher number.

    After any error it starts anew with another session, as a node of its own may be left behind.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._env = env
        self._session_s = max(self.lease_ms / 1000, _SHORTEST_SESSION_S)
        self._kazoo: ChildProcess | None = None

    async def increment(self) -> int | None:
        token = await self._call("acquire", self.lease_ms / 1000)
        if token is None:
            return None
        try:
            return await self.add_one(token)
        finally:
            with suppress(CommandError):
                await self._call("release")

    async def _call(self, *message: object) -> Any:
        self._kazoo = kazoo = self._kazoo or await self._start_kazoo()
        try:
            async with asyncio.timeout(self._session_s + self._env.settings.timeout_ms / 1000):
                answer = await kazoo.ask(message)
        except TimeoutError:
            answer = {"error": "timed out"}
        if "error" in answer:
            kazoo.kill()
            self._kazoo = None
            raise CommandError(answer["error"])
        return answer["result"]

    async def _start_kazoo(self) -> "ChildProcess":
        from redquake_worlds.process.child import ChildProcess  # only a real world comes here
        from redquake_worlds.process.host import RealHost

        env = self._env
        assert isinstance(env.host, RealHost)
        nodes = ["{}:{}".format(*env.addresses[node]) for node in env.system.running(ZOOKEEPER)]
        first = env.client % len(nodes)
        kazoo = ChildProcess(env.host, "redquake_chaos.scenarios.recipes.kazoo_holder")
        await kazoo.ask(["prepare", ",".join(nodes[first:] + nodes[:first]), self._session_s])
        return kazoo
