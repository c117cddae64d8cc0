"""Keeps one worker running, as systemd or Kubernetes would."""

import asyncio
import signal
from collections.abc import Callable

from redquake_chaos.actors.actor import Actor
from redquake_chaos.actors.env import Env
from redquake_chaos.narrate.phrases import spoken_host
from redquake_chaos.recording import Recorder
from redquake_checkers.jobs import is_done
from redquake_core.errors import UsageError
from redquake_core.history import NEMESIS, WORKER_ENDED, WORKER_RESTARTED

_RESTART_S = 1
_FAILURES_WITH_NO_FAULT = 3


class Supervisor:
    """It belongs to no host, so no fault strikes it."""

    _actor: Actor
    _host_loop: asyncio.AbstractEventLoop

    def __init__(
        self,
        host: str,
        new_env: Callable[[], Env],
        new_actor: Callable[[Env], Actor],
        recorder: Recorder,
    ) -> None:
        """`new_env` makes the host anew."""
        self.is_settled = False  # it has started since the last fault that ended it
        self._is_up = False
        self._host = host
        self._new_env = new_env
        self._new_actor = new_actor
        self._recorder = recorder
        self._loop = asyncio.get_running_loop()
        self._kill: asyncio.TimerHandle | None = None  # while it is stopping
        self._failures = 0

    def start(self) -> None:
        env = self._new_env()
        env.host.spawn(self._keep_running(env))

    def crashed(self) -> None:
        """With its host."""
        self.is_settled = False
        self._note_down()
        self._loop.call_later(_RESTART_S, self._restart_host)

    def stop(self, grace_ms: int) -> None:
        if self._is_up and self._kill is None:
            self.is_settled = False
            self._host_loop.call_soon(self._actor.send_signal, signal.SIGTERM)
            why = "is killed, as its time to stop is over"
            self._kill = self._host_loop.call_later(grace_ms / 1000, self._actor.abort, why)

    def _restart_host(self) -> None:
        self._tell(WORKER_RESTARTED)
        self.start()

    async def _keep_running(self, env: Env) -> None:
        self._host_loop = asyncio.get_running_loop()
        self._actor = actor = self._new_actor(env)
        actor.is_supervised = True
        while True:
            await actor.start()
            self._is_up = self.is_settled = True
            ending = await actor.work()
            was_asked = self._kill is not None
            self._note_down()
            actor.stop()
            self._tell(WORKER_ENDED, ending.words)
            if ending.details is not None and not was_asked:
                self._check_it_can_run(ending.words, ending.details)
            await asyncio.sleep(_RESTART_S)
            self._tell(WORKER_RESTARTED)

    def _note_down(self) -> None:
        self._is_up = False
        if self._kill is not None:
            self._kill.cancel()
            self._kill = None

    def _tell(self, f: str, words: str | None = None) -> None:
        self._recorder.record(NEMESIS, "info", f, {"host": self._host}, words)

    def _check_it_can_run(self, words: str, details: str) -> None:
        recording = self._recorder.recording
        self._failures += 1
        if self._failures < _FAILURES_WITH_NO_FAULT or recording.faults:
            return
        if not any(is_done(e) and e.value["host"] == self._host for e in recording.history):
            who = spoken_host(self._host)
            raise UsageError(f"{who} cannot run even with no fault: it {words}.\n{details}")
