"""One start of a program: when it is ready, and which call it is answering.

The protocol has no line for "ready", so we watch. A program has started once it has begun to read
its stdin, or as a worker has dialled a node, and has then gone to sleep. To see it read, we give it
one space, which JSON allows before the first call. Only time asleep counts against it, so neither
a slow start nor a busy machine does.
"""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from redquake_chaos.actors.messages import Answer, Call, Output, Ready, WhereIs
from redquake_chaos.actors.program.command import Program
from redquake_chaos.actors.program.process import ProgramProcess
from redquake_chaos.actors.program.protocol import Malformed, line_for, message_in
from redquake_worlds.process.host import RealLoop

_START_LOOK_S = 0.02
_ANSWER_LOOK_S = 0.25
_LOOKS_ASLEEP = 3  # in a row, to have started
_LOOKS_TO_SETTLE = 150  # as one that polls without rest never sleeps


class Silent(NamedTuple):
    what: str  # to follow the program's name


class Session:
    def __init__(
        self,
        program: Program,
        variables: Mapping[str, str],
        loop: RealLoop,
        hear: Callable[[object], None],
        on_exit: Callable[[int], None],
    ) -> None:
        self._loop = loop
        self._hear = hear
        self._connections = loop.connections
        self._patience_s: float | None = None  # a worker gets no calls
        self._asked: Call | None = None
        self._is_closed = False
        # A record that was printed counts even if its host has since paused or crashed.
        fault_free = RealLoop(loop.name, loop.scheduler, loop.network)  # type: ignore[abstract,arg-type]
        self._process = ProgramProcess(
            program,
            variables,
            loop,
            on_stdout=partial(fault_free.call_soon, self._hear_line),
            on_stderr=lambda line: fault_free.call_soon(hear, Output(line)),
            on_exit=partial(self._on_host, on_exit),
        )

    def watch_worker(self, patience_s: float) -> None:
        """It has also started if it sleeps for that long, and dials nothing."""

        async def watch() -> None:
            def has_dialled() -> bool:
                return self._loop.connections > self._connections

            await self._until(has_dialled, patience_s, _START_LOOK_S)
            await self._settle()

        self._loop.spawn(watch())

    def watch_caller(self, patience_s: float) -> None:
        """It is `Silent` each time that it has slept for so long, when it should read or answer."""

        async def watch() -> None:
            await self._expect(
                lambda: not process.has_unread_input, "read its stdin", _START_LOOK_S
            )
            await self._settle()

        process, self._patience_s = self._process, patience_s
        process.write(b" ")
        self._loop.spawn(watch())

    def send(self, message: Call | WhereIs) -> None:
        if isinstance(message, WhereIs):  # which only the actor can answer, from the log
            self._hear(message)
        elif self._patience_s is not None:
            self._asked, line = message, line_for(message)
            self._process.write(line)
            what = f"answered {line.decode().strip():.200}"
            self._loop.spawn(self._expect(lambda: self._asked is not message, what, _ANSWER_LOOK_S))

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def close(self) -> None:
        self._is_closed = True
        self._process.close()

    def _hear_line(self, line: str) -> None:
        try:
            message = message_in(line, self._asked)
        except Malformed as error:
            self._hear(Malformed(f"printed {line!r:.300}, but {error}"))
            return
        if isinstance(message, Answer):
            self._asked = None
            self._on_host(self._hear, message)
        else:
            self._hear(message)

    def _on_host(self, action: Callable[..., object], *args: object) -> None:
        self._loop.call_soon(lambda: self._is_closed or action(*args))

    async def _settle(self) -> None:
        asleep = 0
        for _ in range(_LOOKS_TO_SETTLE):
            await asyncio.sleep(_START_LOOK_S)
            asleep = 0 if self._process.is_working else asleep + 1
            if asleep == _LOOKS_ASLEEP:
                break
        self._on_host(self._hear, Ready())

    async def _expect(self, is_done: Callable[[], bool], what: str, look_s: float) -> None:
        assert self._patience_s is not None
        while not await self._until(is_done, self._patience_s, look_s):
            self._hear(Silent(f"has not {what} in {self._patience_s:g} s"))

    async def _until(self, is_done: Callable[[], bool], asleep_s: float, look_s: float) -> bool:
        """False if it has slept for that long first."""
        while asleep_s > 0:
            await asyncio.sleep(look_s)
            if self._is_closed or is_done():
                return True
            asleep_s -= 0 if self._process.is_working else look_s
        return False
