"""How soon the `lock-service` search catches each bug that is planted in the lock service.

python benchmarks/locks_planted.py [SEEDS] [BUG..]
"""

from benchmarks.catching import time_catches
from testkit.planted.lock_bugs import BUGS

if __name__ == "__main__":
    time_catches("lock-service", BUGS)
