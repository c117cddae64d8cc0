"""`redquake check`, the whole process, against `json.loads` over the same lines.

    python benchmarks/checkers.py [--only WORD] [--keep DIR]

Times are CPU seconds, the best of three. It exits 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import register_histories
from testkit import promise_histories
from testkit.promise_histories import SUBJECTS

GENERATOR = Path(__file__).resolve().parents[2] / "shared" / "histories" / "generate.py"
REPEATS = 3
MAX_MEMORY_MB = 2000
MAX_GROWTH = 13  # for ten times the operations


class Row(NamedTuple):
    kind: str
    operations: int
    options: str
    max_ratio: float


ROWS = [
    Row("register", 500_000, "--clients 100 --crash 0.05", 3),
    Row("register", 500_000, "--clients 100 --crash 0.05 --stale", 4),
    Row("register", 100_000, "--clients 20 --values 5", 30),
    Row("queue", 500_000, "--clients 50", 4),
    Row("list-append", 300_000, "--clients 20 --crash 0.01", 5),
    Row("list-append", 300_000, "--clients 20 --crash 0.01 --stale", 6),
    Row("rw-register", 100_000, "--clients 20 --keys 100", 10),
    Row("rw-register", 100_000, "--clients 20 --keys 10", 10),
    Row("rw-register", 100_000, "--clients 20 --keys 100 --snapshots", 10),
    Row("rw-register", 100_000, "--clients 20 --keys 100 --flawed", 10),
    *(Row(model, 1_000_000, options, 5) for model in SUBJECTS for options in ("", "--flawed")),
]


def generate(row: Row, operations: int, folder: Path) -> Path:
    words = [row.kind, "--ops", str(operations), *row.options.split()]
    path = folder / f"{''.join(words)}.jsonl"
    if not path.exists():
        generator = promise_histories.__file__ if row.kind in SUBJECTS else GENERATOR
        if row.kind == "rw-register":
            generator = register_histories.__file__
        with path.with_suffix(".part").open("wb") as part:
            subprocess.run([sys.executable, generator, *words], stdout=part, check=True)
        path.with_suffix(".part").rename(path)
    return path


def time_json_loads(path: Path) -> float:
    with path.open() as lines:
        started_s = time.process_time()
        for line in lines:
            json.loads(line)
        return time.process_time() - started_s


def time_check(row: Row, operations: int, path: Path) -> tuple[float, int]:
    """The CPU seconds and the peak megabytes of a run that gives the right verdict."""
    model = "cas-register" if row.kind == "register" else row.kind
    command = [sys.executable, "-m", "redquake", "check", str(path), "--model", model]
    if model in SUBJECTS:
        command += SUBJECTS[model].terms(operations).split()
    if "--snapshots" in row.options:
        command += ["--consistency", "snapshot-isolation"]
    with subprocess.Popen([*command, "--seconds", "600"], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != row.options.endswith(("--stale", "--flawed")):
        sys.exit(f"wrong verdict on {path.name}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024


def measure(row: Row, folder: Path) -> bool:
    path, tenth = (generate(row, row.operations // share, folder) for share in (1, 10))
    loads_s = min(time_json_loads(path) for _ in range(REPEATS))
    check_s, memory_mb = min(time_check(row, row.operations, path) for _ in range(REPEATS))
    tenth_s = min(time_check(row, row.operations // 10, tenth)[0] for _ in range(REPEATS))
    growth = check_s / tenth_s
    met = check_s <= row.max_ratio * loads_s and memory_mb < MAX_MEMORY_MB and growth <= MAX_GROWTH
    print(
        f"{'met   ' if met else 'MISSED'} {row.kind} --ops {row.operations} {row.options}: "
        f"{check_s:.2f} s, {check_s / loads_s:.1f} times json.loads (at most {row.max_ratio:g}), "
        f"{memory_mb} MB, {growth:.1f} times a tenth of the operations",
        flush=True,
    )
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the rows that have this word")
    parser.add_argument("--keep", type=Path, help="keep the histories in this folder, for reuse")
    arguments = parser.parse_args()
    if not GENERATOR.exists():
        sys.exit(f"{GENERATOR} is absent")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        rows = [row for row in ROWS if arguments.only in f"{row.kind} {row.options}"]
        outcomes = [measure(row, folder) for row in rows]
    sys.exit(0 if outcomes and all(outcomes) else 1)


if __name__ == "__main__":
    main()
