"""No false alarm: seeds of a minute each on real Redis and Valkey, and on our own shards.

    python benchmarks/conformance_clean.py [--seconds 60] [--seeds N] [--jobs 2] [PART_OF_A_NAME ..]

A single server gets ten seeds, as does the newest Redis `--against` itself. A cluster, a proxy and
a server with a replica get three. Even seeds treat the target as disposable, and so move a
cluster's slots. Odd ones do not.
"""

import argparse
import shutil
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory

from redquake_conformance.conform import Plan, conform
from redquake_conformance.generate.command_set import parse_groups
from redquake_conformance.setup.opening import TargetSpec
from redquake_conformance.target.bundled import serve_command
from redquake_conformance.target.process import TargetProcess
from testkit.real_cluster import real_cluster
from testkit.versions import PROGRAMS

ALONE = "--port {port} --bind 127.0.0.1 --save ''"
NEWEST = f"{PROGRAMS['redis-8']} {ALONE}"
_LONGEST_LINE = 1000


@contextmanager
def started(command: str) -> Iterator[list[str]]:
    process = TargetProcess(command)
    try:
        yield [process.start().shown]
    finally:
        process.stop()


@contextmanager
def replicated(command: str) -> Iterator[list[str]]:
    """The primary, and then its replica."""
    with TemporaryDirectory() as folder, started(f"{command} --dir {folder}") as (primary,):
        follows = f"--dir {folder} --replicaof 127.0.0.1 {primary.rpartition(':')[2]}"
        with started(f"{command} {follows}") as (replica,):
            yield [primary, replica]


INSTALLED = {name: program for name, program in PROGRAMS.items() if shutil.which(program)}
TARGETS: dict[str, Callable[[], AbstractContextManager[list[str]]]] = {
    **{f"{name}-single": partial(started, f"{each} {ALONE}") for name, each in INSTALLED.items()},
    **{f"{name}-cluster": partial(real_cluster, each) for name, each in INSTALLED.items()},
    **{
        f"{name}-replica": partial(replicated, f"{each} {ALONE} --repl-diskless-sync-delay 0")
        for name, each in INSTALLED.items()
    },
    "against-itself": partial(started, NEWEST),
    "bundled-cluster": partial(started, serve_command("cluster")),
    "bundled-proxy": partial(started, serve_command("proxy")),
}


def soak(name: str, plan: Plan) -> str:
    with TARGETS[name]() as urls:
        spec = TargetSpec(urls[plan.seed % len(urls)], disposable=plan.seed % 2 == 0)
        if name.endswith("replica"):
            spec = replace(spec, url=urls[0], replica=urls[1])
        elif name == "against-itself":
            spec = replace(spec, against=NEWEST)
        result = conform(spec, plan).result
    drawn = sum(command.sent for command in result.commands)
    lines = [
        f"{name}, seed {plan.seed}: {result.verdict}; {result.operations:,} commands "
        f"compared, {drawn:,} of them not reads after a write; {result.slot_moves:,} "
        f"slot moves, {sum(result.redirects.values()):,} redirects",
        *filter(None, [result.reason]),
        *(note for note in result.notes if note.startswith("Seen")),
        *(f"Known: {finding.title}" for finding in result.known),
        *(f"{f.title}: {f.actual:.200} for {f.expected:.200}: {f.script}" for f in result.findings),
    ]
    print("\n  ".join(line[:_LONGEST_LINE] for line in lines), flush=True)
    return result.verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--only", metavar="GROUP,..")
    options = parser.parse_args()

    chosen = [name for name in TARGETS if any(part in name for part in options.names or [""])]
    if not chosen:
        parser.error(f"no target has such a name; there are {', '.join(TARGETS)}")
    for name in PROGRAMS.keys() - INSTALLED.keys():
        print(f"{name}: left out, as {PROGRAMS[name]} is not installed", flush=True)
    groups = parse_groups(options.only)
    searches = sorted(
        (options.first_seed + count, name)
        for name in chosen
        for count in range(options.seeds or (10 if name.endswith(("single", "itself")) else 3))
    )
    with ProcessPoolExecutor(options.jobs) as pool:
        soaks = [
            pool.submit(soak, name, Plan(seed, options.seconds, groups=groups))
            for seed, name in searches
        ]
    sys.exit({each.result() for each in soaks} != {"valid"})


if __name__ == "__main__":
    main()
