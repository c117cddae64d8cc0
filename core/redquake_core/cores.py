"""How many processes a search uses."""

import os

from redquake_core.errors import UsageError

MAX_JOBS = 256


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def jobs_or_cores(jobs: int | None) -> int:
    if jobs is not None and jobs > MAX_JOBS:
        raise UsageError(f"--jobs can be at most {MAX_JOBS}")
    return jobs or usable_cores()
