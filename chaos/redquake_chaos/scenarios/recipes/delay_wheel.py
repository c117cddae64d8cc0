"""Kafka's design: timers in a hierarchical timing wheel, in memory. A stream is their record."""

from collections import deque
from typing import NamedTuple

from sortedcontainers import SortedDict

from redquake_chaos.actors.client import CommandError
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.delay import LEASE_MS, DelayRecipe
from redquake_chaos.scenarios.recipes.replies import bytes_in, part_of
from redquake_checkers.delays.schedule import Schedule

SLOTS = 20  # to a wheel. The finest ticks each millisecond, and each next once in its whole turn.


class Timer(NamedTuple):
    due_ms: int
    message: int
    entry: bytes  # its id in the stream


class TimingWheel:
    def __init__(self) -> None:
        self.due: deque[Timer] = deque()
        # Only those that hold a timer, by their start and their wheel's tick, so that time can
        # pass an empty one at no cost.
        self.slots: SortedDict[tuple[int, int], list[Timer]] = SortedDict()

    def add(self, timer: Timer, now_ms: int) -> None:
        """A timer that is too far off for one wheel goes to a coarser one."""
        if timer.due_ms <= now_ms:
            self.due.append(timer)
            return
        tick_ms = 1
        while timer.due_ms // tick_ms - now_ms // tick_ms >= SLOTS:
            tick_ms *= SLOTS
        self.slots.setdefault((timer.due_ms - timer.due_ms % tick_ms, tick_ms), []).append(timer)

    def advance(self, now_ms: int) -> None:
        """When a slot's time begins, its timers are due or move down to a finer wheel."""
        while self.slots and self.slots.keys()[0][0] <= now_ms:
            for timer in self.slots.popitem(0)[1]:
                self.add(timer, now_ms)


class WheelOverAStream(DelayRecipe):
    """Sound, at least once: a timer stays in the stream until it is acknowledged.

    Each consumer has a wheel of its own. A new one, or one that has met an error, builds it afresh.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.start_afresh()

    def start_afresh(self) -> None:
        self.wheel, self.last_read = TimingWheel(), b"0"

    async def send(self, message: int, schedule: Schedule) -> None:
        await self.redis("XADD", self.key, "*", message, schedule.first_due_ms(self.now_ms()))

    async def receive(self) -> int | None:
        try:
            await self.catch_up()
            self.wheel.advance(self.now_ms())
            while self.wheel.due:
                self.timer = self.wheel.due.popleft()
                if await self.claim(self.timer):
                    return self.timer.message
        except CommandError:
            self.start_afresh()
            raise
        return None

    async def ack(self, message: int) -> None:
        await self.redis("XDEL", self.key, self.timer.entry)

    async def catch_up(self) -> None:
        entries = part_of(await self.redis("XREAD", "STREAMS", self.key, self.last_read), 0, 1)
        for entry in entries if isinstance(entries, list) else ():
            self.last_read = bytes_in(entry, 0)
            message, due_ms = int(bytes_in(entry, 1, 0)), int(bytes_in(entry, 1, 1))
            self.wheel.add(Timer(due_ms, message, self.last_read), self.now_ms())

    async def claim(self, timer: Timer) -> bool:
        """Its consumer may crash, so the timer fires again until it is gone from the stream."""
        if not await self.redis("XRANGE", self.key, timer.entry, timer.entry):
            return False
        is_ours = await self.redis("SET", f"lease:{timer.message}", 1, "NX", "PX", LEASE_MS)
        self.wheel.add(timer._replace(due_ms=self.now_ms() + LEASE_MS), self.now_ms())
        return is_ours is not None
