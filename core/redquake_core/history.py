"""Histories: Jepsen's shape, in JSON Lines."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec

HISTORY_FORMAT = 1
NEMESIS = "nemesis"
# What the nemesis records, beside faults:
HEALED = "healed"  # no fault is left, and all held bytes have arrived
ELECTED = "elected"  # a node has become the primary or the leader
NODE_DIED = "node-died"  # by itself, of no fault
NO_PROGRESS = "no-progress"  # the final read got no answer, however often it was tried
EFFECT = "effect"  # a user's code did something outside the system, and recorded it
CLIENT_ERROR = "client-error"  # a user's code raised what no fault explains
CLIENT_STUCK = "client-stuck"  # a call of a user's code never returned
WORKER_ENDED = "worker-ended"  # by itself, or when asked to; the error says how
WORKER_RESTARTED = "worker-restarted"
NS_PER_MS = 1_000_000

_SECONDS_UP_TO_MS = 600_000

# `fail` surely had no effect; `info` may take effect at any later time, or never.
EventType = Literal["invoke", "ok", "fail", "info"]


class Event(msgspec.Struct, omit_defaults=True, gc=False):
    index: int
    time: int  # nanoseconds since the story began
    process: int | str
    type: EventType
    f: str
    value: Any
    error: str | None = None
    format: int | None = None  # on a file's first line only, where other tools ignore it


def encode_history(events: Iterable[Event]) -> bytes:
    lines = list(events)
    if lines:
        lines[0] = msgspec.structs.replace(lines[0], format=HISTORY_FORMAT)
    return msgspec.json.Encoder().encode_lines(lines)


def spoken_time(time_ns: int) -> str:
    """A time or a duration for a sentence, to the millisecond: "40 ms", "2.101 s", "2 h 5 s"."""
    time_ms = round(time_ns / NS_PER_MS)
    if time_ms < 1000:
        return f"{time_ms} ms"
    if time_ms >= _SECONDS_UP_TO_MS:
        minutes, rest_ms = divmod(time_ms, 60_000)
        whole = zip(divmod(minutes, 60), ("h", "min"), strict=True)
        parts = [f"{count:,} {unit}" for count, unit in whole if count]
        return " ".join([*parts, spoken_time(rest_ms * NS_PER_MS)] if rest_ms else parts)
    return f"{time_ms / 1000:.3f}".rstrip("0").rstrip(".") + " s"
