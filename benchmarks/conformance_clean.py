"""No false alarm: ten seeds of a minute each on real Redis and Valkey, and on our own shards.

    python benchmarks/conformance_clean.py [--seconds 60] [--seeds 10] [PART_OF_A_NAME ..]

Even seeds treat the target as disposable, and so move a cluster's slots. Odd ones do not.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from redquake_conformance.conform import Plan, conform
from redquake_conformance.target.bundled import serve_command
from redquake_conformance.target.opening import Aim
from redquake_conformance.target.process import TargetProcess
from testkit.real_cluster import real_cluster

ALONE = "--port {port} --bind 127.0.0.1 --save ''"


@contextmanager
def started(command: str) -> Iterator[list[str]]:
    process = TargetProcess(command)
    try:
        yield [process.start().shown]
    finally:
        process.stop()


TARGETS: dict[str, Callable[[], AbstractContextManager[list[str]]]] = {
    "redis-server": partial(started, f"redis-server {ALONE}"),
    "valkey-server": partial(started, f"valkey-server {ALONE}"),
    "redis-cluster": partial(real_cluster, "redis-server"),
    "valkey-cluster": partial(real_cluster, "valkey-server"),
    "bundled-cluster": partial(started, serve_command("cluster")),
    "bundled-proxy": partial(started, serve_command("proxy")),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()

    chosen = [name for name in TARGETS if any(part in name for part in options.names or [""])]
    verdicts = set()
    for seed in range(options.seeds):
        for name in chosen:
            with TARGETS[name]() as urls:
                aim = Aim(urls[seed % len(urls)], disposable=seed % 2 == 0)
                result = conform(aim, Plan(seed, options.seconds)).result
            verdicts.add(result.verdict)
            drawn = sum(command.sent for command in result.commands)
            print(
                f"{name}, seed {seed}: {result.verdict}; {result.operations:,} commands "
                f"compared, {drawn:,} of them not reads after a write; {result.slot_moves:,} "
                f"slot moves, {sum(result.redirects.values()):,} redirects",
                *(note for note in result.notes if note.startswith("Seen")),
                *(f"{f.title}: {f.script}: {f.actual} for {f.expected}" for f in result.findings),
                sep="\n  ",
                flush=True,
            )
    sys.exit(verdicts != {"valid"})


if __name__ == "__main__":
    main()
