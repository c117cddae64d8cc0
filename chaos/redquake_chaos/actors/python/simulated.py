"""A user's code in the simulation, under the shim."""

import asyncio
from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import Any

from redquake_chaos.actors.client import CommandError, Refused
from redquake_chaos.actors.env import Env
from redquake_chaos.actors.python.actor import UserCode
from redquake_chaos.actors.python.client_env import client_env
from redquake_chaos.actors.python.errors import (
    is_explained,
    stack_of_waiting,
    summary_of,
    traceback_of,
)
from redquake_core.errors import UsageError
from redquake_core.history import CLIENT_ERROR, CLIENT_STUCK
from redquake_worlds.sim.host import SimHost
from redquake_worlds.sim.shim.process import Process
from redquake_worlds.sim.shim.shim import shim_within
from redquake_worlds.sim.shim.watchdog import watch

_Ending = tuple[Any, BaseException | None]


class SimActor:
    def __init__(self, code: UserCode, env: Env) -> None:
        assert isinstance(env.host, SimHost)
        shim_within(code.factory, code.adapter)
        self._code = code
        self._env = env
        self._loop = env.host.loop
        self._process = Process(env.host, self._notice)
        watch(self._loop, env.recorder.recording.history)
        self._client_env = client_env(env.client, env.system, env.addresses, self._record_effect)
        self._context = Context()
        self._building = asyncio.Lock()
        self._object: object = None
        self._is_stuck = False

    async def call(self, method: str, /, *args: object, **kwargs: object) -> Any:
        if self._is_stuck:
            raise CommandError("an earlier call has still not returned")
        self._env.traffic.requests += 1  # whatever it goes on to send
        ended: asyncio.Future[_Ending | None] = self._loop.create_future()
        attempt = self._attempt(lambda: getattr(self._object, method)(*args, **kwargs), ended)
        task = self._loop.create_task(attempt, context=self._context)
        impatience = self._loop.call_later(self._code.patience_s, _settle, ended, None)
        ending = await ended
        impatience.cancel()
        if ending is None:
            self._is_stuck = True
            cause = f"it has not returned in {self._code.patience_s:g} s"
            stack = stack_of_waiting(self._process.where_it_waits(task))
            self._env.recorder.client_failed(CLIENT_STUCK, self._loop.name, cause, stack)
            raise CommandError(cause)
        result, error = ending
        if error is None:
            return result
        if isinstance(error, Refused):
            raise error
        self._notice(error)
        raise CommandError(summary_of(error))

    async def _attempt(
        self, invoke: Callable[[], Any], ended: asyncio.Future[_Ending | None]
    ) -> None:
        try:
            if self._object is None:
                await self._build()
            _settle(ended, (await self._process.call(invoke), None))
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            _settle(ended, (None, error))

    async def _build(self) -> None:
        async with self._building:
            if self._object is None:
                built = await self._process.call(partial(self._code.factory, self._client_env))
                adapt = partial(self._code.adapter, built, self._client_env)
                self._object = await self._process.call(adapt)

    def _notice(self, error: BaseException) -> None:
        if isinstance(error, UsageError):  # such as an adapter's, or the shim's
            self._loop.stop_world(error)
        elif not is_explained(error, self._code.errors):
            cause, traceback = summary_of(error), traceback_of(error)
            self._env.recorder.client_failed(CLIENT_ERROR, self._loop.name, cause, traceback)

    def _record_effect(self, kind: str, value: object) -> None:
        self._loop.when_awake(self._env.recorder.effect, self._loop.name, kind, value)


def _settle(ended: asyncio.Future[_Ending | None], ending: _Ending | None) -> None:
    if not ended.done():
        ended.set_result(ending)
