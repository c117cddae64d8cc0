"""Histories: Jepsen's shape, in JSON Lines."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec

HISTORY_FORMAT = 1
NEMESIS = "nemesis"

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
