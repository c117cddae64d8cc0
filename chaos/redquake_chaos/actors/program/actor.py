"""Runs a user's program as a client, in a real world."""

import inspect
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

from redquake_chaos.actors.actor import Actor
from redquake_chaos.actors.env import Env
from redquake_chaos.actors.messages import Answer, WhereIs
from redquake_chaos.actors.program.command import OPTIONAL_CALLS, Program
from redquake_chaos.actors.program.protocol import Malformed
from redquake_chaos.actors.program.session import Session, Silent
from redquake_chaos.actors.python.client_env import ClientEnv, client_env
from redquake_chaos.actors.python.code import UserCode
from redquake_core.errors import UsageError
from redquake_worlds.options import environment_without_password
from redquake_worlds.process.backend import spoken_ending
from redquake_worlds.process.host import RealHost
from redquake_worlds.world import Disturbed

_WORKER_ASLEEP_S = 5  # one that has dialled none of our nodes by then may never do so
_SHORT_SLEEP_S = 0.5  # where there is no node to dial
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

    def _start_process(self) -> Session:
        host = self._env.host
        assert isinstance(host, RealHost)
        self._told.dir.mkdir(exist_ok=True)
        variables = environment_without_password() | self._told.variables()
        variables["TMPDIR"] = str(self._env.actors.folder)
        try:
            session = Session(self._program, variables, host.loop, self._hear_from, self._on_exit)
        except OSError as error:  # this machine is out of files, terminals or processes
            raise Disturbed(f"cannot start {self._program.__name__}: {error}") from None
        if self.is_supervised:
            session.watch_worker(_WORKER_ASLEEP_S if self._env.addresses else _SHORT_SLEEP_S)
        else:
            session.watch_caller(self._patience_s * _SHARE_OF_PATIENCE)
        return session

    def _hear_from(self, message: object) -> None:
        match message:
            case Silent(what) if not self._is_excused:
                self._loop.stop_world(self._complaint(f"{what}, even with no fault"))
            case Malformed():
                self._loop.stop_world(self._complaint(str(message)))
            case WhereIs(number):
                self._hear(Answer(number, self._last_output()), None)
            case _:
                self._hear(message, lambda reply: None)

    def _on_exit(self, code: int) -> None:
        if self._is_excused or (self.is_supervised and self._is_ready.is_set()):
            super()._on_exit(code)
        else:
            when = "with no fault" if self._is_ready.is_set() else "as it started"
            self._loop.stop_world(self._complaint(f"ended {when}, with {spoken_ending(code)}"))

    def _complaint(self, what: str) -> UsageError:
        return UsageError(f"`{self._program.__name__}` {what}. {self._last_output()}".rstrip())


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
