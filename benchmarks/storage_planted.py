"""How soon the `txn-single` search catches each bug that is planted in the server's storage.

python benchmarks/storage_planted.py [SEEDS] [BUG..]
"""

import sys

from benchmarks.locks_planted import measure
from chaos.tests.storage_bugs import BUGS
from redquake_chaos.catalogue import scenario_named
from redquake_chaos.player import Stage
from redquake_worlds.sim.world import SIM


def main() -> None:
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
    stage = Stage(scenario_named("txn-single"), SIM)
    for name in sys.argv[2:] or BUGS:
        with BUGS[name]():
            print(f"{name}: {measure(stage, seeds)}", flush=True)


if __name__ == "__main__":
    main()
