"""A user's code in a real world: a process of its own, which pauses and dies with its host."""

import asyncio
import itertools
import socket
from typing import Any

from redquake_chaos.actors.client import CommandError, Refused
from redquake_chaos.actors.env import Env
from redquake_chaos.actors.python.actor import UserCode
from redquake_chaos.actors.python.messages import (
    Answer,
    Call,
    Effect,
    Failure,
    Noted,
    Ready,
    Unseen,
    Welcome,
    WhereIs,
)
from redquake_core.errors import UsageError
from redquake_core.history import CLIENT_ERROR, CLIENT_STUCK
from redquake_worlds.process.channel import Channel
from redquake_worlds.process.host import RealHost

_STACK_PATIENCE_S = 5
_LAST_OUTPUT_CHARS = 4000


class ProcessActor:
    def __init__(self, code: UserCode, env: Env) -> None:
        """Make `code` with its scenario: one made in a run is unknown to the fork server."""
        assert isinstance(env.host, RealHost)
        assert env.fork_server is not None
        self._code = code
        self._env = env
        self._loop = env.host.loop
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[Answer]] = {}
        self._unseen: list[Failure] = []
        self._why_out_of_use: str | None = None
        on_close = env.host.workspace.on_close
        home = env.host.workspace.home(self._loop.name)  # in the run's own folder
        self._log = home / "output"
        self._socket, theirs = socket.socketpair()
        self._channel = Channel(on_close.enter_context(self._socket))
        with theirs, self._log.open("ab") as log:
            self._process = env.fork_server.fork(id(code), theirs, log.fileno())
        on_close.callback(self._close)
        # A story's times are for its operations, so the run stands still until this can take one.
        self._receive()
        self._loop.adopt(self._process)
        self._loop.network.keep_alive(self._loop)
        self._loop.scheduler.outside.add_reader(self._socket, self._receive)
        self._channel.send(Welcome(env.client, env.system, env.addresses, run=home.parent.name))

    async def call(self, method: str, /, *args: object, **kwargs: object) -> Any:
        if self._why_out_of_use:
            raise CommandError(self._why_out_of_use)
        self._env.traffic.requests += 1  # whatever it goes on to send
        call = Call(next(self._numbers), method, args, kwargs)
        answer = await self._ask(call, self._code.patience_s)
        if answer is None:
            raise await self._give_up_on(call)
        if answer.failure is None:
            return answer.result
        if answer.failure.kind == "refused":
            raise Refused(answer.failure.summary)
        raise CommandError(answer.failure.summary)

    async def _ask(self, question: Call | WhereIs, patience_s: float) -> Answer | None:
        self._waiting[question.number] = answer = self._loop.create_future()
        self._channel.send(question)
        await asyncio.wait([answer], timeout=patience_s)
        return answer.result() if answer.done() else None

    async def _give_up_on(self, call: Call) -> CommandError:
        self._why_out_of_use = "an earlier call has still not returned"
        cause = f"it has not returned in {self._code.patience_s:g} s"
        where = await self._ask(WhereIs(next(self._numbers), call.number), _STACK_PATIENCE_S)
        stack = (where and where.result) or "Its process does not answer.\n"
        self._env.recorder.client_failed(CLIENT_STUCK, self._loop.name, cause, stack)
        return CommandError(cause)

    def _receive(self) -> None:
        """Outside the host, which hears only when it is awake."""
        try:
            for message in self._channel.receive():
                self._loop.call_soon(self._hear, message)
        except EOFError:
            self._loop.scheduler.outside.remove_reader(self._socket)
            self._loop.call_soon(self._mourn)

    def _hear(self, message: Ready | Answer | Effect | Failure | Unseen) -> None:
        match message:
            case Answer():
                if message.failure and message.failure.kind != "refused":
                    self._notice(message.failure)
                self._waiting.pop(message.number).set_result(message)
            case Effect():
                self._env.recorder.effect(self._loop.name, message.kind, message.value)
                self._channel.send(Noted())
            case Failure():
                self._notice(message)
            case Unseen():
                self._unseen = message.failures

    def _notice(self, failure: Failure) -> None:
        if failure.kind == "wrong-use":
            self._loop.stop_world(UsageError(failure.summary))
        elif failure.kind == "unexplained":
            cause, traceback = failure.summary, failure.traceback
            self._env.recorder.client_failed(CLIENT_ERROR, self._loop.name, cause, traceback)

    def _mourn(self) -> None:
        """No fault ended the process, or its host would not be running this."""
        self._why_out_of_use = (
            f"SystemExit: its process ended by itself, with {self._process.reap()}"
        )
        output = self._log.read_text(errors="replace")[-_LAST_OUTPUT_CHARS:]
        told = f"The last that it printed:\n{output}" if output else "It printed nothing.\n"
        failure = Failure("unexplained", self._why_out_of_use, told)
        self._notice(failure)
        for number in list(self._waiting):
            self._hear(Answer(number, failure=failure))

    def _close(self) -> None:
        self._process.reap()
        for failure in self._unseen:
            self._notice(failure)
