"""Histories of a simulated multi-version store of registers, as JSON Lines on stdout.

A transaction takes its snapshot, and later commits, at random moments while it is open.
It fails if a key that it read (or, with --snapshots, wrote) has changed in between.
"""

import argparse
import itertools
import json
from collections.abc import Iterator
from random import Random
from typing import Any

Step = list[Any]


def simulate(
    random: Random, transactions: int, clients: int, keys: int, crash: float, snapshots: bool
) -> Iterator[dict[str, Any]]:
    values, processes = itertools.count(1), itertools.count()
    left = iter(range(transactions))
    store: dict[int, int] = {}

    def client() -> Iterator[dict[str, Any] | None]:
        process = next(processes)
        for _ in left:
            asked: list[Step] = [
                ["r", key, None] if random.random() < 0.5 else ["w", key, next(values)]
                for key in random.choices(range(keys), k=random.randint(1, 4))
            ]
            yield {"process": process, "type": "invoke", "f": "txn", "value": asked}
            snapshot = {key: store.get(key) for _, key, _ in asked}
            writes: dict[int, int] = {}
            done = []
            for verb, key, value in asked:
                if verb == "w":
                    writes[key] = value
                done.append([verb, key, writes.get(key, snapshot[key])])
            yield None
            guarded = writes if snapshots else [key for verb, key, _ in asked if verb == "r"]
            commits = all(store.get(key) == snapshot[key] for key in guarded)
            if commits:
                store.update(writes)
            yield None
            kind = "info" if random.random() < crash else "ok" if commits else "fail"
            value = done if kind == "ok" else asked
            yield {"process": process, "type": kind, "f": "txn", "value": value}
            if kind == "info":
                process = next(processes)

    running = [client() for _ in range(clients)]
    while running:
        chosen = random.choice(running)
        try:
            if event := next(chosen):
                yield event
        except StopIteration:
            running.remove(chosen)


def flaw(x: int, y: int) -> Iterator[dict[str, Any]]:
    """Three transactions at once, whose two writes of `x` fit in neither order."""
    steps = [[["w", x, -1], ["r", y, None]], [["w", x, -2], ["w", y, -3]]]
    steps.append([["r", y, -3], ["r", x, -1]])
    for kind in ("invoke", "ok"):
        for number, value in enumerate(steps):
            yield {"process": -1 - number, "type": kind, "f": "txn", "value": value}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["rw-register"])
    parser.add_argument("--ops", type=int, required=True)
    parser.add_argument("--clients", type=int, default=20)
    parser.add_argument("--keys", type=int, default=100)
    parser.add_argument("--crash", type=float, default=0.01)
    parser.add_argument("--snapshots", action="store_true", help="give only snapshot isolation")
    parser.add_argument("--flawed", action="store_true", help="plant one anomaly near the end")
    given = parser.parse_args()
    events = list(
        simulate(Random(1), given.ops, given.clients, given.keys, given.crash, given.snapshots)
    )
    if given.flawed:
        late = len(events) * 9 // 10
        events[late:late] = flaw(0, given.keys)
    for index, event in enumerate(events):
        print(json.dumps({"index": index, **event}))


if __name__ == "__main__":
    main()
