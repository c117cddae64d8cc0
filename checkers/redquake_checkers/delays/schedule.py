"""When a message is due. Each time that it is due is a *turn*, and turns count from 1."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated

import msgspec

from redquake_core.history import NS_PER_MS, spoken_time
from redquake_core.text import counted

MAX_MS = 10**13  # three centuries

_CRON_FIELDS = 5

_Ms = Annotated[int, msgspec.Meta(ge=0, le=MAX_MS)]


class Schedule(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """After the delay, and then after each period; or whenever `cron` matches after the delay."""

    delay_ms: _Ms = 0
    period_ms: _Ms = 0
    repeat: Annotated[int, msgspec.Meta(ge=0)] | None = None  # 9 means 10 turns; None, no end
    cron: str | None = None  # in UTC

    @property
    def recurs(self) -> bool:
        return bool(self.period_ms or self.cron)

    def has_turn(self, number: int) -> bool:
        if not self.recurs:
            return number == 1
        return self.repeat is None or number <= self.repeat + 1

    def first_due_ms(self, sent_ms: int) -> int:
        after_ms = sent_ms + self.delay_ms
        return self.next_due_ms(after_ms) if self.cron else after_ms

    def next_due_ms(self, due_ms: int) -> int:
        return (
            next_match_s(self.cron, due_ms // 1000) * 1000 if self.cron else due_ms + self.period_ms
        )

    def dues_ms(self, sent_ms: int) -> Iterator[int]:
        """Times are on the wall clock, which matters only to cron."""
        yield (due_ms := self.first_due_ms(sent_ms))
        number = 1
        while self.has_turn(number := number + 1):
            yield (due_ms := self.next_due_ms(due_ms))

    def __str__(self) -> str:
        """To follow "due"."""
        delay = f"after {spoken_time(self.delay_ms * NS_PER_MS)}"
        if not self.recurs:
            return delay
        times = "for ever" if self.repeat is None else f"{counted(self.repeat + 1, 'time')} in all"
        if self.cron:
            return f"{f'{delay} ' if self.delay_ms else ''}by the cron line {self.cron}, {times}"
        return f"{delay} and then every {spoken_time(self.period_ms * NS_PER_MS)}, {times}"


@lru_cache(maxsize=4096)
def next_match_s(cron: str, after_s: int) -> int:
    """A line that is wrong, or never matches, is a `ValueError`."""
    if len(cron.split()) > _CRON_FIELDS:
        raise ValueError(f"it must have {_CRON_FIELDS} fields, as crons differ on where seconds go")
    from croniter import croniter  # few histories need it, and it is slow to import

    return int(croniter(cron, datetime.fromtimestamp(after_s, UTC)).get_next(float))
