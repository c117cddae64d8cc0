"""Runs a user's program as a client, in a real world.

The protocol has no line for "ready", so we watch. A program has started once it has begun to read
its stdin, or as a worker has dialled a node, and has then gone to sleep. To see it read, we give it
one space, which JSON allows before the first call. Only time asleep counts against it, so neither
a slow start nor a busy machine does.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import Any

from redquake_chaos.actors.actor import WORK, Actor
from redquake_chaos.actors.env import Env
from redquake_chaos.actors.messages import Answer, Call, Effect, Output, Ready, WhereIs
from redquake_chaos.actors.program.command import OPTIONAL_CALLS, Program
from redquake_chaos.actors.program.process import ProgramProcess
from redquake_chaos.actors.program.protocol import Malformed, line_for, message_in
from redquake_chaos.actors.python.client_env import ClientEnv, client_env
from redquake_chaos.actors.python.code import UserCode
from redquake_core.errors import UsageError
from redquake_worlds.options import environment_without_password
from redquake_worlds.process.backend import spoken_ending
from redquake_worlds.process.host import RealHost, RealLoop
from redquake_worlds.world import Disturbed

_LOOK_S = 0.02
_LOOKS_ASLEEP = 3  # in a row, to have started
_LOOKS_TO_SETTLE = 150  # as one that polls without rest never sleeps
_WORKER_ASLEEP_S = 5  # one that has dialled none of our nodes by then may never do so
_SHARE_OF_PATIENCE = 1 / 8  # for which it may sleep, with no fault to explain that


class ProgramActor(Actor):
    excuses_after_fault = True  # we cannot tell which of its errors a fault explains

    def __init__(self, program: Program, code: UserCode, env: Env) -> None:
        super().__init__(env, code.patience_s)
        self._program = program
        self._code = code

    async def call(self, method: str, /, *args: object, **kwargs: object) -> Any:
        """The scenario's adapter runs here, on an object whose methods send lines."""
        try:
            result = getattr(self._adapted, method)(*args, **kwargs)
            return await result if inspect.isawaitable(result) else result
        except UsageError as error:
            raise self._complaint(f"cannot be used: {error}") from None

    @cached_property
    def _adapted(self) -> object:
        return self._code.adapter(_Methods(self._program, super().call, self._env), self._told)

    @cached_property
    def _told(self) -> ClientEnv:
        env, folder = self._env, self._env.actors.folder
        return client_env(env.client, env.system, env.addresses, folder.name, folder / "dir")

    def _start_process(self) -> "_Running":
        host = self._env.host
        assert isinstance(host, RealHost)
        self._told.dir.mkdir(exist_ok=True)
        variables = environment_without_password() | self._told.variables()
        variables["TMPDIR"] = str(self._env.actors.folder)
        try:
            return _Running(self, host.loop, variables)
        except OSError as error:  # this machine is out of files, terminals or processes
            raise Disturbed(f"cannot start {self._program.__name__}: {error}") from None

    def _on_exit(self, code: int) -> None:
        if self._is_excused or (self.is_supervised and self._is_ready.is_set()):
            super()._on_exit(code)
        else:
            when = "with no fault" if self._is_ready.is_set() else "as it started"
            self._loop.stop_world(self._complaint(f"ended {when}, with {spoken_ending(code)}"))

    def _complaint(self, what: str) -> UsageError:
        return UsageError(f"`{self._program.__name__}` {what}. {self._last_output()}".rstrip())


class _Running:
    """One start of the program."""

    def __init__(self, actor: ProgramActor, loop: RealLoop, variables: dict[str, str]) -> None:
        self._actor = actor
        self._loop = loop
        self._unstruck = RealLoop(loop.name, loop.scheduler, loop.network)  # type: ignore[abstract,arg-type]
        self._asked: Call | None = None
        self._is_closed = False
        self._process = ProgramProcess(
            actor._program,
            variables,
            loop,
            on_stdout=partial(self._unstruck.call_soon, self._hear_line),
            on_stderr=lambda line: self._unstruck.call_soon(actor._hear, Output(line), None),
            on_exit=partial(loop.call_soon, self._unless_closed, actor._on_exit),
        )
        self._watching = loop.create_task(self._until_started(loop.connections))

    def send(self, message: Call | WhereIs) -> None:
        if isinstance(message, WhereIs):
            self._actor._hear(Answer(message.number, self._actor._last_output()), None)
        elif not (self._actor.is_supervised and message.method == WORK):
            self._asked = message
            self._process.write(line_for(message))
            self._watching.cancel()
            self._watching = self._loop.create_task(self._until_answered(message))

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def close(self) -> None:
        self._is_closed = True
        self._process.close()

    def _hear_line(self, line: str) -> None:
        actor = self._actor
        try:
            message = message_in(line, self._asked)
        except Malformed as error:
            self._loop.stop_world(actor._complaint(f"printed {line!r:.300}, but {error}"))
            return
        if isinstance(message, Answer):
            self._asked = None
            self._loop.call_soon(self._unless_closed, actor._hear, message, None)
        else:
            actor._hear(message, (lambda _: None) if isinstance(message, Effect) else None)

    def _unless_closed(self, action: Callable[..., None], *args: object) -> None:
        if not self._is_closed:
            action(*args)

    async def _until_started(self, connections: int) -> None:
        actor, process = self._actor, self._process
        if actor.is_supervised:
            has_nodes = bool(actor._env.addresses)
            asleep_s = _WORKER_ASLEEP_S if has_nodes else _WORKER_ASLEEP_S / 10
            await self._until(lambda: self._loop.connections > connections, asleep_s, _LOOK_S)
        else:
            process.write(b" ")
            await self._expect(lambda: not process.has_unread_input, "read its stdin", _LOOK_S)
        asleep = 0
        for _ in range(_LOOKS_TO_SETTLE):
            await asyncio.sleep(_LOOK_S)
            asleep = 0 if self._is_closed or process.is_working else asleep + 1
            if asleep == _LOOKS_ASLEEP:
                break
        self._unless_closed(actor._hear, Ready(), None)

    async def _until_answered(self, call: Call) -> None:
        what = f"answered {line_for(call).decode().strip():.200}"
        await self._expect(lambda: self._asked is not call, what, 10 * _LOOK_S)

    async def _expect(self, is_done: Callable[[], bool], what: str, look_s: float) -> None:
        actor = self._actor
        limit_s = actor._patience_s * _SHARE_OF_PATIENCE
        while not await self._until(is_done, limit_s, look_s):
            if not actor._is_excused:
                complaint = f"has not {what} in {limit_s:g} s, even with no fault"
                self._loop.stop_world(actor._complaint(complaint))

    async def _until(self, is_done: Callable[[], bool], asleep_s: float, look_s: float) -> bool:
        """False if it has slept for that long first."""
        while asleep_s > 0:
            if self._is_closed or is_done():
                return True
            asleep_s -= 0 if self._process.is_working else look_s
            await asyncio.sleep(look_s)
        return False


class _Methods:
    """Stands where the object from a Python factory would."""

    def __init__(self, program: Program, call: Callable[..., Awaitable[Any]], env: Env) -> None:
        self._program = program
        self._env = env
        self.call = call

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        if name in OPTIONAL_CALLS and name not in self._program.answers:
            raise AttributeError(name)

        async def method(*args: object, blocking: bool = False, **fields: object) -> Any:
            result = await self.call(name, **dict(zip(("value", "delay_s"), args)), **fields)  # noqa: B905
            return tuple(result) if name == "receive" and isinstance(result, list) else result

        return method

    def records(self) -> dict[str, list[object]]:
        records = self._env.actors.records
        return {kind: [each.value for each in records[kind]] for kind in records}
