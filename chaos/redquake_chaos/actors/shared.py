"""State outside Redis: one object for each story, in a process that no fault strikes.

Like a client's, that process is new for each story and has its world's time. A call takes no
link, so it is never lost or late, but its caller can be struck just before it or just after.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from redquake_chaos.actors.client import CommandError
from redquake_chaos.actors.env import Env
from redquake_chaos.actors.messages import SharedCall, SharedMember
from redquake_chaos.actors.python.actor import PythonActor
from redquake_chaos.actors.python.code import UserCode
from redquake_core.errors import UsageError
from redquake_core.steps import SHARED
from redquake_worlds.net.loop import HostLoop

_Reply = Callable[[object], None]


class SharedObject:
    _actor: PythonActor

    def __init__(self, code: UserCode, env: Env) -> None:
        self._code = code
        self._env = env
        self._one_at_a_time = asyncio.Lock()

    async def start(self) -> None:
        started = asyncio.Event()

        async def on_its_host() -> None:
            async with self._one_at_a_time:
                self._actor = PythonActor(self._code, self._env)
                await self._actor.start()
            started.set()

        self._env.host.spawn(on_its_host())
        await started.wait()

    def hear(self, caller: HostLoop, message: SharedCall | SharedMember, reply: _Reply) -> None:
        if isinstance(message, SharedMember):
            self._env.host.spawn(self._describe(caller, message.name, reply))
            return
        command = f"{SHARED}.{message.method}"
        strike_after = caller.network.before_shared_call(caller.name, command)

        def send() -> None:
            self._env.recorder.command_sent(caller.name, SHARED, command, b"")
            self._env.host.spawn(perform())

        async def perform() -> None:
            outcome, words = await self._ask("call", message.method, message.arguments)
            self._env.recorder.shared_call(caller.name, command, message.text, words)
            strike_after()
            caller.call_soon(reply, outcome)

        caller.when_awake(send)

    async def _describe(self, caller: HostLoop, name: str, reply: _Reply) -> None:
        caller.call_soon(reply, await self._ask("describe", name))

    async def _ask(self, method: str, *args: object) -> Any:
        async with self._one_at_a_time:
            try:
                return await self._actor.call(method, *args)
            except CommandError as error:
                raise UsageError(f"the shared object gave no answer: {error}") from None
