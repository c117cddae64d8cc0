"""No false alarm: ten seeds of a minute each on real Redis and on real Valkey.

    python benchmarks/conformance_clean.py [--seconds 60] [--seeds 10] [PROGRAM ..]

Even seeds treat the server as disposable, and odd ones as holding data.
"""

import argparse
import sys

from redquake_conformance.conform import Plan, conform
from redquake_conformance.target.opening import Aim
from redquake_conformance.target.process import TargetProcess


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=["redis-server", "valkey-server"])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()

    verdicts = set()
    for seed in range(options.seeds):
        for program in options.programs:
            process = TargetProcess(f"{program} --port {{port}} --bind 127.0.0.1 --save ''")
            try:
                aim = Aim(process.start().shown, disposable=seed % 2 == 0)
                result = conform(aim, Plan(seed, options.seconds)).result
            finally:
                process.stop()
            verdicts.add(result.verdict)
            drawn = sum(command.sent for command in result.commands)
            print(
                f"{result.server}, seed {seed}: {result.verdict}; {result.operations:,} commands "
                f"compared, {drawn:,} of them not reads after a write",
                *(note for note in result.notes if note.startswith("Seen")),
                *(f"{f.title}: {f.script}: {f.actual} for {f.expected}" for f in result.findings),
                sep="\n  ",
                flush=True,
            )
    sys.exit(verdicts != {"valid"})


if __name__ == "__main__":
    main()
