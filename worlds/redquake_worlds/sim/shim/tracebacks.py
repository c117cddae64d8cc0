"""Stacks as a user wants them: without the simulation's own frames."""

import asyncio
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from traceback import FrameSummary, extract_stack
from typing import Any

_INSTALLED = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), "<")


def is_installed(filename: str) -> bool:
    return filename.startswith(_INSTALLED)


def awaits_of(task: asyncio.Task[Any]) -> Iterator[FrameSummary]:
    awaited: object = task.get_coro()
    while frame := getattr(awaited, "cr_frame", None):
        yield from extract_stack(frame, limit=1)
        awaited = getattr(awaited, "cr_await", None)


def without_ours(stack: Iterable[FrameSummary]) -> list[FrameSummary]:
    return [frame for frame in stack if not is_ours(frame.filename)]


def innermost_place(stack: Iterable[FrameSummary]) -> str:
    """To end a sentence with: the user's own last line, or failing that a library's."""
    frames = list(stack)
    while frames and is_ours(frames[-1].filename):
        frames.pop()
    entered_at = max((n for n, each in enumerate(frames) if is_ours(each.filename)), default=-1)
    frames = frames[entered_at + 1 :]
    own = [frame for frame in frames if not is_installed(frame.filename)]
    return "".join(f" ({each.filename}, line {each.lineno})" for each in (own or frames)[-1:])


def is_ours(filename: str) -> bool:
    return not {"redquake_worlds", "redquake_chaos"}.isdisjoint(PurePath(filename).parts)
