"""How soon the `txn-single` search catches each bug that is planted in the server's storage.

python benchmarks/storage_planted.py [SEEDS] [BUG..]
"""

from benchmarks.catching import time_catches
from testkit.planted.storage_bugs import BUGS

if __name__ == "__main__":
    time_catches("txn-single", BUGS)
