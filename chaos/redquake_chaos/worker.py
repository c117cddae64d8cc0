"""One client at work: it does its operations in turn, and records how each ends."""

import asyncio
from collections import deque
from collections.abc import Callable

from redquake_chaos.client import CommandError, Env
from redquake_chaos.recorder import Recorder
from redquake_chaos.workloads import Client, Refused, Workload
from redquake_core.history import Event, EventType
from redquake_core.steps import client_name

CRASHED = "crashed"


class Worker:
    def __init__(
        self, env: Env, workload: Workload, recorder: Recorder, on_idle: Callable[[], None]
    ) -> None:
        self._env = env
        self._workload = workload
        self._recorder = recorder
        self._on_idle = on_idle
        self._queue: deque[str] = deque()
        self._wake: asyncio.Future[None] | None = None
        self._running: Event | None = None
        self._crashed = False
        self._become(env.client)

    @property
    def idle(self) -> bool:
        return self._crashed or not (self._queue or self._running)

    def submit(self, operation: str) -> None:
        self._queue.append(operation)
        if self._wake is not None:
            self._wake.set_result(None)
            self._wake = None

    def crashed(self) -> None:
        if self._running is not None:
            self._complete("info", self._running.value, CRASHED)
        self._crashed = True
        self._on_idle()

    async def work(self) -> None:
        """This runs on the client's host, so it pauses and dies with it."""
        client = self._workload.client(self._env)
        loop = asyncio.get_running_loop()
        while not self._crashed:
            if not self._queue:
                self._on_idle()
                self._wake = loop.create_future()
                await self._wake
            await self._perform(client, self._queue.popleft())

    async def _perform(self, client: Client, operation: str) -> None:
        """The one place that decides between `ok`, `fail` and `info`."""
        value = client.value_for(operation)
        if value is None:
            return
        self._running = self._recorder.record(self._process, "invoke", operation, value)
        sent_before = self._env.commands_sent
        try:
            result = await client.perform(operation)
        except Refused as refusal:
            self._complete("fail", value, str(refusal))
        except CommandError as error:
            # Even an error reply proves nothing: Redis never undoes what has already run.
            nothing_sent = self._env.commands_sent == sent_before
            self._complete("fail" if nothing_sent else "info", value, str(error))
        else:
            self._complete("ok", result)

    def _complete(self, type: EventType, value: object, error: str | None = None) -> None:
        if self._running is None:  # it crashed, and its operation is already written off
            return
        self._recorder.record(self._process, type, self._running.f, value, error)
        self._running = None
        if type == "info":
            # That operation may never end, so as in Jepsen the client goes on as a new process.
            self._become(self._process + self._env.settings.clients + 1)

    def _become(self, process: int) -> None:
        self._process = process
        self._recorder.recording.lanes[process] = client_name(self._env.client)
