"""Puts the runtime into this interpreter, for good."""

import gc
import importlib
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from traceback import FrameSummary

from redquake_worlds.net.channel import Channel
from redquake_worlds.sim.runtime import (
    clocks,
    descriptors,
    entropy,
    hashes,
    processes,
    signals,
    sockets,
    threads,
)
from redquake_worlds.sim.runtime.scheduler import SCHEDULER
from redquake_worlds.sim.runtime.stacks import innermost_place
from redquake_worlds.sim.syscalls import DOMAIN, Start

# These wait, or read the clock, in C. Python has a fallback for each.
_NATIVE_MODULES = ("_billiard", "_queue", "_uuid")
# The runtime's resolver never says these, so whoever was told one has gone round it.
_REAL_RESOLVER_ERRORS = ("Name or service not known", "name resolution", "nodename nor servname")
_GAVE_UP = re.compile("timed? ?out|connect", re.IGNORECASE)


def install() -> None:
    assert "logging" not in sys.modules, "it would keep the real primitives"
    sys.modules.pop("threading", None)  # from Python 3.14 on, `ctypes` has imported it
    gc.disable()  # a finalizer may close a socket, and must do so at the same moment in each run
    sys.modules.update(dict.fromkeys(_NATIVE_MODULES))  # type: ignore[arg-type]
    for part in (hashes, threads, clocks, entropy, descriptors, sockets, signals, processes):
        part.install()
    threads.install_on_top()
    asyncio = importlib.import_module("asyncio")
    for cls in (asyncio.Future, asyncio.Task):
        hashes.hash_by_serial(cls)
    sys.modules["uvloop"] = importlib.import_module(f"{__package__}.plain_uvloop")


def start(channel: Channel, start: Start) -> None:
    """In a new fork of this interpreter: become a client's first process."""
    SCHEDULER.start(channel, start)
    entropy.reseed(start.seed)
    hashes.start(start.pid)
    vars(importlib.import_module("uuid")).update(_node=start.pid)


def main_thread_id() -> int:
    """As `sys._current_frames` has it."""
    return SCHEDULER.main.real_ident


def refuse_native_client(error: str, stack: Iterable[FrameSummary] = ()) -> None:
    """If a call has failed, or is stuck, since the library that it uses is beyond the runtime."""
    real_threads = len(list(Path("/proc/self/task").glob("*")))
    has_tried = real_threads > threads.count_ever() or (DOMAIN in error and _GAVE_UP.search(error))
    if (has_tried and not sockets.has_dialled()) or any(
        each in error for each in _REAL_RESOLVER_ERRORS
    ):
        SCHEDULER.refuse(f"uses a native client, with sockets of its own{innermost_place(stack)}")
