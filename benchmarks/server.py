"""The bundled server against real Redis under redis-benchmark, and the cost of a new engine.

python benchmarks/server.py [REQUESTS]
"""

import contextlib
import csv
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from random import Random

from redquake_reference.engine import Chooser, Engine
from testkit.processes import free_ports, serving

TARGET_RATIO = 0.35
ROUNDS = 5

REDIS = ("redis-server", "--bind", "127.0.0.1", "--save", "")
BUNDLED = (sys.executable, "-m", "redquake", "serve")


@contextlib.contextmanager
def started(*command: str) -> Iterator[int]:
    with (
        tempfile.TemporaryDirectory() as folder,
        serving([*command, "--port", "{port}"], free_ports(1)[0], folder) as port,
    ):
        yield port


def requests_per_second(port: int, test: str, requests: int) -> float:
    options = ["-h", "127.0.0.1", "-p", str(port), "-t", test, "-n", str(requests), "--csv"]
    output = subprocess.check_output(["redis-benchmark", *options], text=True)
    return float(next(csv.DictReader(output.splitlines()))["rps"])


def print_engine_costs() -> None:
    chooser = Chooser(Random(0))

    def first_script() -> None:
        engine = Engine(chooser)
        engine.execute(engine.connect(print), [b"EVAL", b"return redis.call('GET', 'k')", b"0"], 0)

    for name, action in (("A new engine", lambda: Engine(chooser)), ("With an EVAL", first_script)):
        best_s = min(timeit.repeat(action, timer=time.process_time, number=1000))
        print(f"{name}: {best_s * 1000:.0f} µs")


def main() -> None:
    requests = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    ratios = []
    with started(*REDIS) as real_port, started(*BUNDLED) as bundled_port:
        for test in ("SET", "GET"):
            rounds = [
                [requests_per_second(port, test, requests) for port in (bundled_port, real_port)]
                for _ in range(ROUNDS)
            ]
            bundled, real = map(statistics.median, zip(*rounds, strict=True))
            ratios.append(bundled / real)
            print(f"{test}: {bundled:,.0f} a second, {ratios[-1]:.2f} of Redis's {real:,.0f}")
    print_engine_costs()
    if min(ratios) < TARGET_RATIO:
        sys.exit(f"below the target of {TARGET_RATIO}")


if __name__ == "__main__":
    main()
