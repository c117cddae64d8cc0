"""What the log costs beside real Redis's, and how long a snapshot and a start take.

python benchmarks/storage.py [REQUESTS]
"""

import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.server import BUNDLED, REDIS, requests_per_second, started
from redquake_core.host import RealHost
from redquake_reference.server import Server
from redquake_reference.storage import RealDisk

ROUNDS = 3
STRINGS = 1_000_000
HASHES = 100_000


def print_rates(policy: str, requests: int) -> None:
    options = ("--dir", ".", "--appendonly", "yes", "--appendfsync", policy)
    with started(*BUNDLED, *options) as ours, started(*REDIS, *options) as theirs:
        rounds = [
            [requests_per_second(port, "SET", requests) for port in (ours, theirs)]
            for _ in range(ROUNDS)
        ]
    bundled, real = map(statistics.median, zip(*rounds, strict=True))
    print(f"SET, {policy}: {bundled:,.0f} a second, {bundled / real:.2f} of Redis's {real:,.0f}")


def print_pauses(label: str, name: bytes, arguments: list[bytes], count: int) -> None:
    with tempfile.TemporaryDirectory() as folder, closing(RealDisk(Path(folder))) as disk:
        engine = Server(RealHost(), disk=disk).engine
        client = engine.connect(print)
        for number in range(count):
            engine.execute(client, [name, b"key:%d" % number, *arguments], 0)
        engine.flush_effects()
        started_s = time.process_time()
        engine.execute(client, [b"SAVE"], 0)
        saved_s = time.process_time()
        Server(RealHost(), disk=disk)
        load_s = time.process_time() - saved_s
    print(f"{count:,} {label}: {saved_s - started_s:.1f} CPU-seconds to save, {load_s:.1f} to load")


def main() -> None:
    for policy in ("always", "everysec"):
        print_rates(policy, int(sys.argv[1]) if len(sys.argv) > 1 else 50_000)
    print_pauses("strings", b"SET", [bytes(32)], STRINGS)
    print_pauses("hashes of 10 fields", b"HSET", [b"%d" % word for word in range(20)], HASHES)


if __name__ == "__main__":
    main()
