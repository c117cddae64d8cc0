"""Whether unmodified libraries replay exactly in the simulation, and how fast they run there.

python benchmarks/own_libraries.py [--seeds N] [--only LIBRARY]

Each seed's stories are run in two processes, which hash strings differently. It exits 1 unless
their histories are the same, and each library meets its target of stories a CPU-second. That counts
the time of every client and its children, once the template has its imports. It needs Linux.
"""

import argparse
import ctypes
import hashlib
import multiprocessing
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.tables import heading, row
from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.user.sources import scenario_at
from redquake_core.history import encode_history
from redquake_worlds.sim.world import SIM
from testkit.frameworks import is_installed
from testkit.searching import random_stories

STORIES_A_SEED = 5
LIBRARIES = {  # each with its example, and its target
    "redis-py": ("test_redis_py_lock.py::plain", 20),
    "redis-py, asyncio": ("test_redis_py_lock.py::with_asyncio", 1),
    "pottery": ("test_pottery_redlock.py::on_five_servers", 1),
    "python-redis-lock": ("test_python_redis_lock.py::renewing", 1),
} | {
    name: (f"test_{name}.py::jobs", 1)
    for name in ("celery", "rq", "dramatiq", "huey", "taskiq", "arq")
    if is_installed(name)  # arq is only in .venv-redis5
}
EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Runs:
    digests: list[str]  # one for each seed
    commands: int = 0
    cpu_s: float = 0


def cpu_so_far_s() -> float:
    """Of this process and its children, each with those that it has reaped."""
    ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = stat.read_text().rpartition(")")[2].split()
            if str(os.getpid()) in (stat.parent.name, fields[1]):
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def run(example: str, seeds: int) -> Runs:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # or a killed client's children would escape
    setup = Setup(scenario_at(str(EXAMPLES / example)), SIM)
    for story in random_stories(setup, "warming", 2):
        setup.run(story)
    batches = [random_stories(setup, str(seed), STORIES_A_SEED) for seed in range(seeds)]
    runs, started_s = Runs([]), cpu_so_far_s()
    for stories in batches:
        digest = hashlib.sha256()
        for story in stories:
            recording = setup.run(story).recording
            runs.commands += sum(
                each[1].startswith(("client", "worker")) for each in recording.commands
            )
            digest.update(encode_history(recording.history) + repr(recording.commands).encode())
        runs.digests.append(digest.hexdigest())
    runs.cpu_s = cpu_so_far_s() - started_s
    return runs


def run_in_a_process(example: str, seeds: int, hash_seed: int) -> Runs:
    os.environ["PYTHONHASHSEED"] = str(hash_seed)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(run, (example, seeds))


def measure(library: str, seeds: int) -> bool:
    """Print a row of the table, and say whether it meets the target."""
    example, target = LIBRARIES[library]
    first, second = (run_in_a_process(example, seeds, each) for each in (1, 2))
    same = sum(one == other for one, other in zip(first.digests, second.digests, strict=True))
    speed = 2 * seeds * STORIES_A_SEED / (first.cpu_s + second.cpu_s)
    print(row(library, f"{same} of {seeds}", f"{first.commands:,}", f"{speed:.1f}"), flush=True)
    return same == seeds and speed >= target


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", choices=LIBRARIES, action="append")
    options = parser.parse_args()
    print(heading("Library", "Seeds with the same history", "Commands", "Stories a CPU-second"))
    met = [measure(library, options.seeds) for library in options.only or LIBRARIES]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
