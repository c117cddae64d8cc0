"""How soon a search catches each bug that is planted in the cluster or the proxy.

python benchmarks/sharding_planted.py [SEEDS] [BUG..]
"""

from benchmarks.catching import time_catches
from testkit.planted.resharding_bugs import BUGS_BY_SCENARIO

if __name__ == "__main__":
    for scenario, bugs in BUGS_BY_SCENARIO.items():
        time_catches(scenario, bugs)
