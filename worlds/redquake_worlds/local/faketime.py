"""Moves a process's wall clock, by libfaketime."""

from functools import cache
from pathlib import Path

_PLACES = ("lib/*/faketime", "lib/faketime", "lib64/faketime", "local/lib/faketime")


@cache
def library() -> Path | None:
    found = (path for place in _PLACES for path in Path("/usr").glob(f"{place}/libfaketime.so.1"))
    return next(found, None)


def environment(clock_file: Path) -> dict[str, str]:
    return {
        # Unless libc comes straight after it, it deadlocks with Redis's allocator.
        "LD_PRELOAD": f"{library()} libc.so.6",
        "FAKETIME_TIMESTAMP_FILE": str(clock_file),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }


def set_clock(clock_file: Path, ahead_ms: int) -> None:
    """In one step, as the process may read the file at any moment."""
    draft = clock_file.with_suffix(".new")
    draft.write_text(f"{ahead_ms / 1000:+.3f}\n")
    draft.replace(clock_file)
