"""Whether unmodified libraries replay exactly in the simulation, and how fast they run there.

python benchmarks/own_libraries.py [--seeds N]

Each seed's stories are run in two processes, which hash strings differently. It exits 1 unless
their histories are the same, and every lock library sends 3,000 commands a CPU-second.
"""

import argparse
import hashlib
import multiprocessing
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.tables import heading, row
from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.user.sources import scenario_at
from redquake_core.history import encode_history
from redquake_worlds.sim.world import SIM
from testkit.searching import random_stories

TARGET_COMMANDS_A_SECOND = 3000
STORIES_A_SEED = 5
LIBRARIES = {
    "redis-py": "test_redis_py_lock.py::plain",
    "redis-py, asyncio": "test_redis_py_lock.py::with_asyncio",
    "pottery": "test_pottery_redlock.py::on_five_servers",
    "python-redis-lock": "test_python_redis_lock.py::renewing",
}
EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


@dataclass
class Runs:
    digests: list[str]  # one for each seed
    commands: int = 0
    cpu_s: float = 0


def run(example: str, seeds: int) -> Runs:
    setup = Setup(scenario_at(str(EXAMPLES / example)), SIM)
    runs = Runs([])
    for seed in range(seeds):
        digest = hashlib.sha256()
        for story in random_stories(setup, str(seed), STORIES_A_SEED):
            started_s = time.process_time()
            recording = setup.record(story)
            runs.cpu_s += time.process_time() - started_s
            runs.commands += sum(each[1].startswith("client") for each in recording.commands)
            digest.update(encode_history(recording.history) + repr(recording.commands).encode())
        runs.digests.append(digest.hexdigest())
    return runs


def run_in_a_process(example: str, seeds: int, hash_seed: int) -> Runs:
    os.environ["PYTHONHASHSEED"] = str(hash_seed)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(run, (example, seeds))


def measure(library: str, seeds: int) -> bool:
    """Print a row of the table, and say whether it meets the target."""
    first, second = (run_in_a_process(LIBRARIES[library], seeds, each) for each in (1, 2))
    same = sum(one == other for one, other in zip(first.digests, second.digests, strict=True))
    speed = (first.commands + second.commands) / (first.cpu_s + second.cpu_s)
    print(row(library, f"{same} of {seeds}", f"{first.commands:,}", f"{speed:,.0f}"), flush=True)
    return same == seeds and speed >= TARGET_COMMANDS_A_SECOND


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=20)
    seeds = parser.parse_args().seeds
    print(heading("Library", "Seeds with the same history", "Commands", "Commands a CPU-second"))
    met = [measure(library, seeds) for library in LIBRARIES]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
