"""What a workload needs of a user's code, which always runs in processes of its own."""

import asyncio
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from redquake_chaos.actors.client import CommandError, Refused
from redquake_chaos.actors.messages import (
    Answer,
    Call,
    Effect,
    Failure,
    Output,
    Reached,
    ReadRecords,
    Ready,
    Record,
    RecordedKinds,
    SharedCall,
    SharedMember,
    Unseen,
    WhereIs,
)
from redquake_core.errors import UsageError
from redquake_core.history import CLIENT_ERROR, CLIENT_STUCK
from redquake_worlds.net.loop import HostLoop
from redquake_worlds.process.backend import spoken_ending
from redquake_worlds.sim.syscalls import Sent

if TYPE_CHECKING:
    from redquake_chaos.actors.env import Env

START_PATIENCE_S = 120
WORK = "work"  # the one call that a worker gets

_STACK_PATIENCE_S = 5
_LAST_OUTPUT_LINES = 40


class ClientProcess(Protocol):
    """With its children, it pauses and dies with its host."""

    def send(self, message: Call | WhereIs) -> None: ...

    def send_signal(self, number: int) -> None:
        """To the first process alone, as a supervisor would."""

    def close(self) -> None:
        """Kill them all, and hear no more of them."""


class WorkEnded(NamedTuple):
    words: str  # to follow the worker's name
    details: str | None = None  # if it failed: a traceback, or the last that it printed


class Actor(ABC):
    """Make it on the client's own host. A subclass starts its kind of process."""

    excuses_after_fault = False  # once a fault has struck, no exception is a finding
    is_supervised = False  # no exception or exit ever is, as it will be started again

    def __init__(self, env: "Env", patience_s: float) -> None:
        loop = asyncio.get_running_loop()
        assert isinstance(loop, HostLoop)
        self._env = env
        self._loop = loop
        self._patience_s = patience_s
        self._numbers = itertools.count()
        self._process: ClientProcess | None = None
        self._is_ready = asyncio.Event()
        self._waiting: dict[int, asyncio.Future[Answer | None]] = {}
        self._unseen: list[Failure] = []
        self._why_out_of_use: str | None = None
        self._work_ended: WorkEnded | None = None
        loop.network.keep_alive(loop)
        env.actors.add(env.client, self)

    @abstractmethod
    def _start_process(self) -> ClientProcess:
        """It gives its messages to `_hear`, among them `Ready`, and its end to `_on_exit`."""

    async def start(self) -> None:
        """Unless it has started. A story's times are for operations, so they wait for this."""
        self._process = self._process or self._start_process()
        if not self._is_ready.is_set():
            limit = self._loop.call_later(START_PATIENCE_S, self._give_up_starting)
            await self._is_ready.wait()
            limit.cancel()

    async def call(self, method: str, /, *args: object, **kwargs: object) -> Any:
        """Call a method, plain or async, having first built the object if no call has yet.

        Arguments and results are plain data. `Refused` passes through. Any other exception comes
        out as a `CommandError` that makes the operation `info`; if no fault explains it, the actor
        has also recorded a `client-error`, which no scenario survives.
        """
        if self._why_out_of_use:
            raise CommandError(self._why_out_of_use)
        await self.start()
        if self._work_ended:  # a fault kept it from starting, so the next call tries again
            why = self._why_out_of_use or self._work_ended.words
            self.stop()
            raise CommandError(why)
        self._env.traffic.requests += 1  # whatever it goes on to send
        call = Call(next(self._numbers), method, args, kwargs)
        answer = await self._ask(call, self._patience_s)
        if answer is None:
            raise await self._give_up_on(call)
        if answer.failure is None:
            return answer.result
        if answer.failure.kind == "refused":
            raise Refused(answer.failure.summary)
        raise CommandError(answer.failure.summary)

    async def work(self) -> WorkEnded:
        """As a worker that has started: run until its loop or its process ends."""
        if self._work_ended is None:
            answer = await self._ask(Call(next(self._numbers), WORK, (), {}), math.inf)
            failure = answer and answer.failure
            self._end_work(self._raised(failure) if failure else WorkEnded("ends"))
        assert self._work_ended is not None
        return self._work_ended

    def abort(self, why: str) -> None:
        """End the wait for its `work`."""
        self._end_work(WorkEnded(why))

    def send_signal(self, number: int) -> None:
        if self._process is not None:
            self._process.send_signal(number)

    def stop(self) -> None:
        """Kill its processes. The next call starts anew."""
        process, self._process = self._process, None
        if process is not None:
            process.close()
        self._is_ready.clear()
        self._why_out_of_use = self._work_ended = None

    def crashed(self) -> None:
        """It might yet have awaited its failed tasks."""
        self._unseen = []

    def close(self) -> None:
        """At the end of the story."""
        self.stop()
        for failure in self._unseen:
            self._notice(failure)

    def _raised(self, failure: Failure) -> WorkEnded:
        return WorkEnded(f"ends with {failure.summary}", failure.traceback or self._last_output())

    def _end_work(self, ending: WorkEnded) -> None:
        self._work_ended = self._work_ended or ending
        self._is_ready.set()
        for number in list(self._waiting):
            self._settle(number, None)

    @property
    def _is_excused(self) -> bool:
        has_fault = bool(self._env.recorder.recording.faults)
        return has_fault and (self.excuses_after_fault or self.is_supervised)

    async def _ask(self, question: Call | WhereIs, patience_s: float) -> Answer | None:
        assert self._process is not None
        answer = self._waiting[question.number] = asyncio.Future[Answer | None](loop=self._loop)
        limit = self._loop.call_later(patience_s, self._settle, question.number, None)
        self._process.send(question)
        try:
            return await answer
        finally:
            limit.cancel()

    def _settle(self, number: int, answer: Answer | None) -> None:
        if (waiting := self._waiting.pop(number, None)) and not waiting.done():
            waiting.set_result(answer)

    def _give_up_starting(self) -> None:
        if self.is_supervised and self._is_excused:
            self.abort(f"has not started in {START_PATIENCE_S} s, and is killed")
            return
        cause = f"{self._loop.name} has not started in {START_PATIENCE_S} s. {self._last_output()}"
        self._loop.stop_world(UsageError(cause))

    async def _give_up_on(self, call: Call) -> CommandError:
        self._why_out_of_use = "an earlier call has still not returned"
        cause = f"it has not returned in {self._patience_s:g} s"
        where = await self._ask(WhereIs(next(self._numbers), call.number), _STACK_PATIENCE_S)
        stack = (where and where.result) or "Its process does not answer.\n"
        self._env.recorder.client_failed(CLIENT_STUCK, self._loop.name, cause, stack)
        return CommandError(cause)

    def _hear(self, message: object, reply: Callable[[object], None] | None) -> None:
        recorder = self._env.recorder
        match message:
            case Reached(file, before, line):
                self._env.actors.arcs.add((file, before, line))
            case Answer():
                if message.failure and message.failure.kind != "refused":
                    self._notice(message.failure)
                self._settle(message.number, message)
            case Output(line):
                self._env.actors.log(self._loop.name, line)
            case Ready():
                self._is_ready.set()
            case Failure():
                self._notice(message)
            case Unseen():
                self._unseen = message.failures
            case Effect(kind, value) if reply:
                recorder.effect(self._loop.name, kind, value)
                record = Record(value, recorder.now_ns() / 1e9, self._env.client)
                self._env.actors.records[kind].append(record)
                reply(None)
            case Sent(writer):
                recorder.writers[self._loop.name] = writer
            case RecordedKinds() if reply:
                reply(list(self._env.actors.records))
            case ReadRecords(kind) if reply:
                recorder.recording.kinds_read.add(kind)
                reply(list(self._env.actors.records.get(kind, ())))
            case SharedCall() | SharedMember() if reply:
                if shared := self._env.actors.shared:
                    shared.hear(self._loop, message, reply)
                else:
                    self._notice(Failure("wrong-use", "env.shared needs the option shared="))

    def _notice(self, failure: Failure) -> None:
        if not self._is_ready.is_set() and self._is_excused:  # as its modules dialled the server
            self._why_out_of_use = failure.summary
            self._end_work(self._raised(failure))
        elif failure.kind == "wrong-use":
            self._loop.stop_world(UsageError(failure.summary))
        elif failure.kind == "unexplained" and not (self.is_supervised or self._is_excused):
            cause, traceback = failure.summary, failure.traceback
            self._env.recorder.client_failed(CLIENT_ERROR, self._loop.name, cause, traceback)

    def _on_exit(self, code: int) -> None:
        """No fault ended the process, or its host would not be running this."""
        if self.is_supervised and self._is_ready.is_set():
            details = self._last_output() if code else None
            self._end_work(WorkEnded(f"ends with {spoken_ending(code)}", details))
            return
        self._why_out_of_use = (
            f"SystemExit: its process ended by itself, with {spoken_ending(code)}"
        )
        failure = Failure("unexplained", self._why_out_of_use, self._last_output())
        if not self._is_ready.is_set():
            cause = f"{self._loop.name} ended as it started, with {spoken_ending(code)}"
            failure = Failure("wrong-use", f"{cause}. {self._last_output()}")
        self._notice(failure)
        for number in list(self._waiting):
            self._settle(number, Answer(number, failure=failure))

    def _last_output(self) -> str:
        lines = list(self._env.actors.logs[self._loop.name])[-_LAST_OUTPUT_LINES:]
        return "Its log ends with:\n" + "".join(lines) if lines else "Its log is empty.\n"
