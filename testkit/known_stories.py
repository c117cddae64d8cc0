"""Stories that break scenarios of the catalogue. The survival table must agree with them."""

from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import (
    Await,
    Burst,
    ClockJump,
    Crash,
    Delay,
    Operation,
    Partition,
    Pause,
    Step,
    Trigger,
)


def _acquire(client: int, gap_ms: int = 0) -> Operation:
    return Operation(client=client, do="acquire", gap_ms=gap_ms)


def _isolated(*hosts: str) -> Partition:
    return Partition(host=hosts[0], also=hosts[1:], peers=("nodes",), duration_ms=2500)


def _late_to(client: int, *servers: str) -> Delay:
    trigger = Trigger(command="SET", peer=f"client-{client}")
    return Delay(host=servers[0], also=servers[1:], trigger=trigger, duration_ms=50)


_OUT_OF_REACH = Partition(host="client-0", peers=("server-4", "server-5"), duration_ms=3000)

_STEPS: dict[str, list[Step]] = {
    "replica-read": [Burst(seed=1, count=200, spacing_ms=0)],
    "lock-token-restart": [
        _acquire(0),
        Crash(host="server", duration_ms=10, gap_ms=100),
        _acquire(1, gap_ms=100),
    ],
    "lock-paused-holder": [
        Pause(host="client-0", trigger=Trigger(command="SET", skip=1), duration_ms=2500),
        Operation(client=0, do="increment"),
        Operation(client=1, do="increment", gap_ms=2100),
    ],
    "lock-reentrant-fixed-owner": [
        _acquire(0),
        Delay(host="client-0", duration_ms=2500, gap_ms=100),
        Operation(client=0, do="release"),
        _acquire(0, gap_ms=2200),
        _acquire(1, gap_ms=400),
    ],
    "lock-token-failover": [_isolated("primary"), _acquire(0), Await(), _acquire(1, gap_ms=100)],
    "lock-token-wait": [
        _isolated("primary", "replica-1"),
        _acquire(0),
        _acquire(0, gap_ms=2400),
        _acquire(1, gap_ms=1800),
    ],
    "txn-failover": [_isolated("primary"), Operation(client=0, do="txn append x")],
    "redlock-restart": [
        _OUT_OF_REACH,
        _acquire(0),
        Crash(host="server-3", duration_ms=10, gap_ms=300),
        _acquire(1, gap_ms=100),
    ],
    "redlock-clock": [
        _OUT_OF_REACH,
        _acquire(0),
        ClockJump(host="server-3", by_ms=2000, gap_ms=300),
        _acquire(1, gap_ms=100),
    ],
    "redlock-no-release": [
        _late_to(0, "server-3", "server-4", "server-5"),
        _late_to(1, "server-5"),
        _acquire(0),
        _acquire(1, gap_ms=10),
        _acquire(2, gap_ms=10),
        _acquire(0, gap_ms=1300),
    ],
}


KNOWN_STORIES = {
    name: ChaosStory(
        scenario=name,
        seed=1,
        settings=Settings(timeout_ms=500) if "reentrant" in name else Settings(),
        steps=tuple(steps),
    )
    for name, steps in _STEPS.items()
}
