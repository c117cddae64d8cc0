"""The inside of a client's process: it runs a user's code as a `ProcessActor` asks.

As in a real program, plain code runs in the main thread, one call after another, and async code on
that thread's event loop, which also runs between calls.
"""

import asyncio
import inspect
import os
import signal
import socket
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from traceback import extract_stack
from typing import Any

from redquake_chaos.actors.client import Refused
from redquake_chaos.actors.python.actor import CODES, UserCode
from redquake_chaos.actors.python.client_env import ClientEnv, client_env
from redquake_chaos.actors.python.errors import (
    is_explained,
    stack_of_waiting,
    summary_of,
    traceback_of,
)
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
from redquake_worlds.process.channel import Channel
from redquake_worlds.sim.shim.tracebacks import awaits_of

_UNSEEN_POLL_S = 0.02


def serve_calls(code_id: int, connection: socket.socket) -> None:
    _Child(CODES[code_id], Channel(connection)).serve()


class _Child:
    _env: ClientEnv

    def __init__(self, code: UserCode, channel: Channel) -> None:
        self._code = code
        self._channel = channel
        self._loop = asyncio.new_event_loop()
        self._calls: asyncio.Queue[Call] = asyncio.Queue()
        self._awaited: dict[int, asyncio.Task[None]] = {}  # by the number of the call
        self._unseen: list[asyncio.Task[Any]] = []
        self._recording = threading.Lock()
        self._noted = threading.Semaphore(0)
        self._object: object = None

    def serve(self) -> None:
        asyncio.set_event_loop(self._loop)
        self._loop.set_task_factory(self._new_task)
        self._loop.set_exception_handler(lambda _, context: self._stray(context.get("exception")))
        threading.excepthook = lambda thread: self._stray(thread.exc_value)
        threading.Thread(target=self._listen, name="redquake", daemon=True).start()
        self._channel.send(Ready())
        while True:
            self._begin(self._loop.run_until_complete(self._calls.get()))

    def _listen(self) -> None:
        with suppress(EOFError):
            while True:
                for message in self._channel.receive():
                    self._hear(message)
        os.killpg(0, signal.SIGKILL)

    def _hear(self, message: Welcome | Call | WhereIs | Noted) -> None:
        match message:
            case Welcome(client, system, addresses, run):
                env = client_env(client, system, addresses, self._record_effect)
                self._env = replace(env, run=run)
            case Call():
                self._loop.call_soon_threadsafe(self._calls.put_nowait, message)
            case WhereIs():
                self._channel.send(Answer(message.number, self._stack_of(message.call)))
            case Noted():
                self._noted.release()

    def _begin(self, call: Call) -> None:
        try:
            if self._object is None:
                built = self._finished(partial(self._code.factory, self._env))
                self._object = self._finished(partial(self._code.adapter, built, self._env))
            result = getattr(self._object, call.method)(*call.args, **call.kwargs)
            if inspect.isawaitable(result):
                self._awaited[call.number] = self._loop.create_task(self._await(call, result))
            else:
                self._answer(Answer(call.number, result))
        except BaseException as error:
            self._answer(Answer(call.number, failure=self._failure(error)))

    def _finished(self, function: Callable[[], Any]) -> Any:
        result = function()
        return self._loop.run_until_complete(result) if inspect.isawaitable(result) else result

    async def _await(self, call: Call, result: Awaitable[object]) -> None:
        try:
            self._answer(Answer(call.number, await result))
        except BaseException as error:
            self._answer(Answer(call.number, failure=self._failure(error)))
        finally:
            del self._awaited[call.number]

    def _answer(self, answer: Answer) -> None:
        self._tell_of_unseen()
        self._channel.send(answer)

    def _record_effect(self, kind: str, value: object) -> None:
        """It waits, so whatever its code does next, the effect is in the history by then."""
        with self._recording:
            self._channel.send(Effect(kind, value))
            self._noted.acquire()

    def _stack_of(self, call: int) -> str:
        if self._loop.is_running() and (task := self._awaited.get(call)):
            return stack_of_waiting(awaits_of(task))
        stack = extract_stack(sys._current_frames()[threading.main_thread().ident or 0])
        ours = [place for place, frame in enumerate(stack) if frame.filename == __file__]
        return stack_of_waiting(stack[ours[0] :])  # before that is the test that it was forked in

    def _failure(self, error: BaseException) -> Failure:
        if isinstance(error, Refused):
            return Failure("refused", str(error))
        if isinstance(error, UsageError):
            return Failure("wrong-use", str(error))
        if is_explained(error, self._code.errors):
            return Failure("explained", summary_of(error))
        return Failure("unexplained", summary_of(error), traceback_of(error))

    def _stray(self, error: BaseException | None) -> None:
        """One that ended a background thread or callback."""
        if error is not None and not isinstance(error, SystemExit):
            self._channel.send(self._failure(error))

    def _new_task(
        self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any
    ) -> asyncio.Task[Any]:
        task = asyncio.Task(coroutine, loop=loop, **options)
        task.add_done_callback(self._task_ended)
        return task

    def _task_ended(self, task: asyncio.Task[Any]) -> None:
        """Python tells of a task's failure only when it is collected, and we are killed first."""
        if _has_unseen_error(task):
            self._loop.call_later(_UNSEEN_POLL_S, self._watch_unseen, task)

    def _watch_unseen(self, task: asyncio.Task[Any]) -> None:
        if task not in self._unseen and _has_unseen_error(task):
            self._unseen.append(task)
        self._tell_of_unseen()
        self._task_ended(task)

    def _tell_of_unseen(self) -> None:
        if self._unseen:
            self._unseen = list(filter(_has_unseen_error, self._unseen))
            errors = [each._exception for each in self._unseen]  # `exception()` would see them
            self._channel.send(Unseen([self._failure(error) for error in errors if error]))


def _has_unseen_error(task: asyncio.Task[Any]) -> bool:
    return task._log_traceback
