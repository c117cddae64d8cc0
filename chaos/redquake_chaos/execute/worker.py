"""One client: it does its operations in turn, and records how each ends."""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from redquake_chaos.actors.client import CommandError, ErrorReply, Refused
from redquake_chaos.actors.env import Env
from redquake_chaos.recording import CRASHED, Recorder
from redquake_chaos.scenarios.workloads import Client, Workload, name_of
from redquake_core.history import Event, EventType
from redquake_core.steps import client_name

# Redis gives these before it runs a command. Any other error may come after some of the work,
# which it never undoes, and so may these if they come out of EXEC or a script.
_TURNED_AWAY = frozenset({"READONLY", "NOREPLICAS", "MASTERDOWN", "LOADING"})
# A cluster or a proxy gives these only in place of running a command, be it EXEC or a script.
_NOT_SERVED_HERE = frozenset({"MOVED", "ASK", "TRYAGAIN", "CROSSSLOT", "CLUSTERDOWN", "SHARDDOWN"})


def outcome_of(error: CommandError, requests_sent: int) -> EventType:
    """The one place that decides between `fail` and `info`."""
    if requests_sent == 1 and isinstance(error, ErrorReply):
        from_inside = error.command in ("EXEC", "EVAL", "EVALSHA", "FCALL")
        never_began = error.code == "EXECABORT" or error.code in _NOT_SERVED_HERE
        if never_began or (error.code in _TURNED_AWAY and not from_inside):
            return "fail"
    return "info" if requests_sent else "fail"


@dataclass(slots=True)
class _Process:
    """One operation at a time, as a history demands."""

    number: int
    running: Event | None = None


class Worker:
    _client: Client

    def __init__(
        self,
        new_env: Callable[["Worker"], Env],
        workload: Workload,
        recorder: Recorder,
        on_idle: Callable[[], None],
    ) -> None:
        self.answered = False  # whether its last operation succeeded or was refused
        self._env = env = new_env(self)
        self._workload = workload
        self._recorder = recorder
        self._on_idle = on_idle
        self._queue: deque[tuple[str, int | None]] = deque()  # each with its step
        self._step: int | None = None  # that caused what it does now, and what comes of that
        self._to_come = 0  # operations that wait for their time
        self._wake: asyncio.Future[None] | None = None
        self._crashed = self._retired = False
        self._is_starting = env.world != "sim"  # there a process starts in no time, when needed
        self._numbers = itertools.count(env.client, env.settings.clients + 1)
        self._processes = [_Process(self._new_number())]

    @property
    def idle(self) -> bool:
        has_work = self._queue or self._to_come or any(each.running for each in self._processes)
        return self._crashed or not (has_work or self._is_starting)

    def is_retired(self) -> bool:
        return self._retired

    def submit(self, operation: str, step: int | None = None) -> None:
        self._queue.append((operation, step))
        self._wake_up()

    def do_next(self, operation: str) -> None:
        self._queue.appendleft((operation, self._step))
        self._wake_up()

    def do_later(self, after_ms: float, operation: str) -> None:
        def submit(step: int | None) -> None:
            self._to_come -= 1
            self.submit(operation, step)

        self._to_come += 1
        asyncio.get_running_loop().call_later(after_ms / 1000, submit, self._step)

    def forget_queue(self) -> None:
        self._queue.clear()

    def retire(self) -> None:
        """Nothing more is to happen `beside` its own operations."""
        self._retired = True

    def crashed(self) -> None:
        for process in self._processes:
            if process.running is not None:
                self._complete(process, "info", process.running.value, CRASHED)
        self._crashed = True
        self._env.actors.crashed(self._env.client)
        self._on_idle()

    def start(self) -> None:
        self._env.host.spawn(self._work())

    async def _work(self) -> None:
        """This runs on the client's host, so it pauses and dies with it."""
        self._client = self._workload.client(self._env)
        if self._is_starting:
            await self._env.actors.start(self._env.client)
            self._is_starting = False
        loop = asyncio.get_running_loop()
        while not self._crashed:
            while not self._queue:  # it may be forgotten between the call and the waking
                self._on_idle()
                self._wake = loop.create_future()
                await self._wake
            operation, self._step = self._queue.popleft()
            self.answered = await self._perform(self._processes[0], operation)

    async def beside(self, operation: str) -> bool:
        if self._retired or self._crashed:
            return False
        process = next((each for each in self._processes[1:] if not each.running), None)
        if process is None:
            self._processes.append(process := _Process(self._new_number()))
        await self._perform(process, operation)
        self._on_idle()
        return True

    async def _perform(self, process: _Process, operation: str) -> bool:
        value = self._client.value_for(operation)
        if value is None:
            return True
        process.running = self._recorder.record(process.number, "invoke", name_of(operation), value)
        self._recorder.caused_by(process.running, self._step)
        traffic = self._env.traffic
        sent_before = traffic.requests
        try:
            result = await self._client.perform(operation)
        except Refused as refusal:
            self._complete(process, "fail", value, str(refusal))
        except CommandError as error:
            outcome = outcome_of(error, traffic.requests - sent_before)
            self._complete(process, outcome, value, str(error))
            return False
        else:
            self._complete(process, "ok", result)
        return True

    def _complete(
        self, process: _Process, type: EventType, value: object, error: str | None = None
    ) -> None:
        if process.running is None:  # it crashed, and its operation is already recorded as `info`
            return
        self._recorder.record(process.number, type, process.running.f, value, error)
        process.running = None
        if type == "info":
            # That operation may never end, so as in Jepsen the client goes on as a new process.
            process.number = self._new_number()

    def _wake_up(self) -> None:
        if self._wake is not None:
            self._wake.set_result(None)
            self._wake = None

    def _new_number(self) -> int:
        number = next(self._numbers)
        self._recorder.recording.lanes[number] = client_name(self._env.client)
        return number
