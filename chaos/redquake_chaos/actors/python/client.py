"""The inside of a client's process: it runs a user's code as its actor asks.

As in a real program, plain code runs in the main thread, one call after another, and async code on
that thread's event loop, which also runs between calls.
"""

import asyncio
import inspect
import os
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from traceback import FrameSummary, extract_stack, extract_tb
from typing import Any, NoReturn

from redquake_chaos.actors.client import Refused
from redquake_chaos.actors.messages import Answer, Call, Failure, Imported, Ready, Unseen, WhereIs
from redquake_chaos.actors.python.code import UserCode
from redquake_chaos.actors.python.errors import (
    is_explained,
    stack_of_waiting,
    summary_of,
    traceback_of,
)
from redquake_chaos.actors.python.imports import IMPORTS
from redquake_chaos.actors.python.link import Link, RealLink, SimLink, set_link
from redquake_chaos.actors.python.observing import capture_output, trace_own_lines
from redquake_chaos.actors.python.packing import unpacked
from redquake_chaos.actors.python.template_server import Fork
from redquake_core.errors import UsageError
from redquake_worlds.net.channel import Channel
from redquake_worlds.sim.runtime import install as runtime
from redquake_worlds.sim.runtime.scheduler import SCHEDULER
from redquake_worlds.sim.runtime.stacks import innermost_place

_UNSEEN_POLL_S = 0.02

# The call that the running code is part of. Tasks and `to_thread` inherit it.
_CALL = ContextVar[int | None]("call", default=None)


def serve(request: Fork, channel: Channel) -> NoReturn:
    for name, value in request.variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    os.chdir(request.folder)
    sys.path[:], sys.argv[:] = request.path, request.argv
    tempfile.tempdir = None  # it may have read the template's TMPDIR
    if request.start is not None:
        runtime.start(channel, request.start)
    _Client(request, channel).serve()


class _Client:
    _code: UserCode

    def __init__(self, request: Fork, channel: Channel) -> None:
        self._request = request
        self._pid = os.getpid()
        self._loop = self._new_loop()
        self._calls: deque[Call] = deque()
        self._open_calls: set[int] = set()
        self._is_idle = False
        self._awaited: dict[int, asyncio.Task[None]] = {}  # by the number of the call
        self._unseen: list[asyncio.Task[Any]] = []
        self._told_unseen: list[asyncio.Task[Any]] = []
        self._object: object = None
        self._link: Link = SimLink(self._hear) if request.start else RealLink(channel, self._hear)

    def serve(self) -> NoReturn:
        set_link(self._link)
        capture_output(self._link.tell, self._request.log)
        trace_own_lines(self._link.tell)
        threading.excepthook = lambda thread: self._stray(thread.exc_value)
        SCHEDULER.on_idle = self._tell_of_unseen
        SCHEDULER.writer = self._writer
        self._link.tell(self._load())
        while True:
            if self._calls:
                self._begin(self._calls.popleft())
                continue
            try:
                self._idle()
            except (KeyboardInterrupt, SystemExit) as error:  # of a task, or a signal's handler
                self._end_if_child(error)
                self._stray(error)

    def _idle(self) -> None:
        """Until a call comes. Code that has closed or stopped the loop can still be called."""
        if self._loop.is_closed():
            self._loop = self._new_loop()
        if self._request.start:  # a loop costs time to run, even with no work
            SCHEDULER.wait(lambda: self._calls or _has_work(self._loop))
            if not _has_work(self._loop):
                return
        self._loop.call_soon(self._stop_if_called)
        self._is_idle = True
        try:
            self._loop.run_forever()
        finally:
            self._is_idle = False

    def _stop_if_called(self) -> None:
        if self._calls and self._is_idle:
            self._loop.stop()

    def _new_loop(self) -> asyncio.AbstractEventLoop:
        asyncio.set_event_loop(loop := asyncio.new_event_loop())
        loop.set_task_factory(self._new_task)
        loop.set_exception_handler(lambda _, context: self._stray(context.get("exception")))
        return loop

    def _load(self) -> Ready | Failure:
        code, tell = self._request.code, self._link.tell
        IMPORTS.is_client, IMPORTS.own_files, IMPORTS.packages = True, code.modules, code.packages
        IMPORTS.on_library = lambda module, is_shareable: tell(Imported(module, is_shareable))
        try:
            self._code = unpacked(code)
        except BaseException as error:
            place = innermost_place(extract_tb(error.__traceback__))
            return Failure(
                "wrong-use", f"a client cannot load its code: {summary_of(error)}{place}"
            )
        return Ready()

    def _hear(self, message: Call | WhereIs) -> None:
        if isinstance(message, WhereIs):
            self._link.tell(Answer(message.number, self._stack_of(message.call)))
        else:
            self._calls.append(message)
            if self._is_idle or not self._request.start:
                with suppress(RuntimeError):  # it is closed
                    self._loop.call_soon_threadsafe(self._stop_if_called)

    def _writer(self) -> str:
        """Nothing, if a call is. Otherwise the kind of background work."""
        if os.getpid() != self._pid:
            return "child process"
        if _CALL.get() in self._open_calls:
            return ""
        return "background task" if SCHEDULER.current is SCHEDULER.main else "background thread"

    def _begin(self, call: Call) -> None:
        _CALL.set(call.number)
        self._open_calls.add(call.number)
        try:
            if self._object is None:
                env = self._request.env
                built = self._finished(partial(self._code.factory, env))
                self._object = self._finished(partial(self._code.adapter, built, env))
            result = getattr(self._object, call.method)(*call.args, **call.kwargs)
            if inspect.isawaitable(result):
                self._awaited[call.number] = self._loop.create_task(self._await(call, result))
            else:
                self._answer(call, result)
        except BaseException as error:
            self._answer(call, error=error)

    def _finished(self, function: Callable[[], Any]) -> Any:
        result = function()
        return self._loop.run_until_complete(result) if inspect.isawaitable(result) else result

    async def _await(self, call: Call, result: Awaitable[object]) -> None:
        try:
            self._answer(call, await result)
        except BaseException as error:
            self._answer(call, error=error)
        finally:
            del self._awaited[call.number]

    def _answer(
        self, call: Call, result: object = None, error: BaseException | None = None
    ) -> None:
        self._end_if_child(error)
        self._open_calls.discard(call.number)
        self._tell_of_unseen()
        self._link.tell(
            Answer(call.number, result, self._failure(error) if error is not None else None)
        )

    def _end_if_child(self, error: BaseException | None) -> None:
        """A fork that comes back here has come to the end of its program."""
        if os.getpid() != self._pid:
            code = error.code or 0 if isinstance(error, SystemExit) else int(error is not None)
            if error is not None and not isinstance(error, SystemExit):
                print(traceback_of(error), end="", file=sys.stderr)
            os._exit(code if isinstance(code, int) else 1)

    def _stack_of(self, call: int) -> str:
        if self._request.start:
            runtime.refuse_native_client("")
        if self._loop.is_running() and (task := self._awaited.get(call)):
            return stack_of_waiting(_awaits_of(task))
        main = runtime.main_thread_id() if self._request.start else threading.main_thread().ident
        stack = extract_stack(sys._current_frames()[main or 0])
        ours = [place for place, frame in enumerate(stack) if frame.filename == __file__]
        return stack_of_waiting(stack[ours[0] :])

    def _failure(self, error: BaseException) -> Failure:
        if isinstance(error, Refused):
            return Failure("refused", str(error))
        if isinstance(error, UsageError):
            return Failure("wrong-use", str(error))
        if self._request.start:
            runtime.refuse_native_client(str(error), extract_tb(error.__traceback__))
        if is_explained(error, self._code.errors):
            return Failure("explained", summary_of(error))
        return Failure("unexplained", summary_of(error), traceback_of(error))

    def _stray(self, error: BaseException | None) -> None:
        """One that ended a background thread or callback."""
        if error is not None and not isinstance(error, SystemExit):
            print(traceback_of(error), end="", file=sys.stderr)
            self._link.tell(self._failure(error))

    def _new_task(
        self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any
    ) -> asyncio.Task[Any]:
        task = asyncio.Task(coroutine, loop=loop, **options)
        task.add_done_callback(self._note_if_failed)
        return task

    def _note_if_failed(self, task: asyncio.Task[Any]) -> None:
        """Python tells of a task's failure only when it is collected, and we are killed first."""
        if _has_unseen_error(task):
            self._unseen.append(task)
            if not self._request.start:  # a simulated process tells whenever it is idle
                self._loop.call_later(_UNSEEN_POLL_S, self._poll_unseen, task)

    def _poll_unseen(self, task: asyncio.Task[Any]) -> None:
        self._tell_of_unseen()
        if _has_unseen_error(task):
            self._loop.call_later(_UNSEEN_POLL_S, self._poll_unseen, task)

    def _tell_of_unseen(self) -> None:
        self._unseen = list(filter(_has_unseen_error, self._unseen))
        if self._unseen != self._told_unseen:
            self._told_unseen = list(self._unseen)
            errors = [each._exception for each in self._unseen]  # `exception()` would see them
            self._link.tell(Unseen([self._failure(error) for error in errors if error]))


def _has_work(loop: Any) -> bool:
    """It always watches one descriptor of its own."""
    has_callbacks = loop._ready or loop._scheduled or loop._signal_handlers
    return bool(has_callbacks or (loop._selector and len(loop._selector.get_map()) > 1))


def _has_unseen_error(task: asyncio.Task[Any]) -> bool:
    return task._log_traceback


def _awaits_of(task: asyncio.Task[Any]) -> Iterator[FrameSummary]:
    awaited: object = task.get_coro()
    while frame := getattr(awaited, "cr_frame", None):
        yield from extract_stack(frame, limit=1)
        awaited = getattr(awaited, "cr_await", None)
