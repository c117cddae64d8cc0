"""The share of planted bugs that conformance catches, and how soon.

python benchmarks/conformance_planted.py [--seconds 60] [--seed 1] [--jobs N] [NAME..]

Each search covers every group, is not told the bug, and treats its target as one that holds data,
but for a cluster, whose slots it has to move.

Blind bugs run only when asked for, on a disposable target. Their sets are `blind-feature-N` and
`blind-tracker-N`, with N from 1 to 4. They go by number, since their names tell what they are. One
that needs a restart or a replica gets it.
"""

import argparse
import statistics
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from tempfile import TemporaryDirectory

from redquake_conformance.conform import Plan, conform
from redquake_conformance.setup.opening import TargetSpec
from redquake_conformance.target.process import TargetProcess
from redquake_conformance.target.target import ask_at
from redquake_core.cores import usable_cores
from redquake_core.text import counted
from redquake_worlds.external.address import Address
from testkit.planted import server_bugs, shard_bugs

PROGRAM_WITH = {bug: module.__file__ for module in (server_bugs, shard_bugs) for bug in module.BUGS}
BLIND_SETS = {
    f"blind-{kind}-{number}": import_module(f"testkit.planted.blind_{kind}_bugs{suffix}")
    for kind in ("feature", "tracker")
    for number, suffix in enumerate(("", "_2", "_3", "_4"), 1)
}
BLIND = {
    f"{name}:{number:02}": (module.__file__, bug)
    for name, module in BLIND_SETS.items()
    for number, bug in enumerate(module.BUGS, 1)
}
NEEDS = {
    bug: needs
    for module in BLIND_SETS.values()
    for bug, needs in getattr(module, "NEEDS", {}).items()
}


@contextmanager
def started(command: str, needs: str | None, disposable: bool) -> Iterator[TargetSpec]:
    with ExitStack() as stack:

        def start(line: str) -> Address:
            process = TargetProcess(line)
            stack.callback(process.stop)
            return process.start()

        folder = stack.enter_context(TemporaryDirectory())
        saving = f"{command} --dir {folder} --appendfsync no" if needs else command
        if needs == "--restart":
            yield TargetSpec(start=saving, restart=True)
            return
        primary = start(saving)
        replica = start(command) if needs == "--replica" else None  # either side may have the bug
        if replica is not None:
            ask_at(replica, b"REPLICAOF", *(str(part).encode() for part in primary.endpoint))
        yield TargetSpec(
            primary.shown, disposable=disposable, replica=replica.shown if replica else None
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=usable_cores())
    options = parser.parse_args()

    chosen = [bug for bug in PROGRAM_WITH if any(name in bug for name in options.names or [""])]
    chosen += [bug for bug in BLIND if bug.startswith(tuple(options.names))]
    times_s, lengths = [], []
    for number, bug in enumerate(chosen):
        program, name = BLIND.get(bug) or (PROGRAM_WITH[bug], bug)
        command = f"{sys.executable} {program} {name} --port {{port}}"
        disposable = bug.startswith(("cluster:", "blind"))
        with started(command, NEEDS.get(name), disposable) as spec:
            seed = options.seed * 1000 + number
            plan = Plan(seed, options.seconds, stop_at_first=True, jobs=options.jobs)
            result = conform(spec, plan).result
        told = "MISSED"
        if result.findings:
            times_s.append(result.seconds)
            lengths.append(len(result.findings[0].steps))
            told = f"{counted(lengths[-1], 'step')}: {result.findings[0].title}"
        print(f"{bug:42} {result.seconds:5.1f} s {result.operations:8,}  {told}", flush=True)
    if not times_s:
        print(f"caught 0 of {len(chosen)}")
        return
    print(
        f"caught {len(times_s)} of {len(chosen)}; found and shrunk in a median of "
        f"{statistics.median(times_s):.1f} s, at worst {max(times_s):.1f} s; "
        f"a median of {statistics.median(lengths):.0f} steps"
    )


if __name__ == "__main__":
    main()
