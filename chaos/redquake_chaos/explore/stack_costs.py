"""Measures what each fault costs a user's stack: acknowledged writes, and time without service.

One client writes new keys all the while. After each fault the stack is left to become whole, and a
new client reads every key back. None of this is a verdict.
"""

import asyncio
import itertools
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from redquake_chaos.actors.client import CommandError, Connection, Traffic
from redquake_chaos.actors.env import primary_of
from redquake_chaos.execute.runner import Cancelled
from redquake_chaos.explore.stack_faults import (
    PlannedFault,
    outlasting_ms,
)
from redquake_chaos.recording import Recorder
from redquake_core.chaos import USUAL_LATENCY_US, FaultCost, WriteOutcome, WriteStretch
from redquake_core.history import NS_PER_MS
from redquake_core.steps import Partition
from redquake_reference.slots import key_slot
from redquake_worlds.systems import System
from redquake_worlds.world import Address, Disturbed, WorldKind

_PERIOD_S = 0.02
_WRITE_TIMEOUT_MS = 500
_READ_TIMEOUT_MS = 5000
_BEFORE_S = 1.0
_RECOVERY_LIMIT_S = 30.0
_POLL_S = 0.1
_HOLD_MS = 1500  # a cut is renewed until the failover comes
_TIMEOUTS = ("down-after-milliseconds", "cluster-node-timeout")
_SLACK_MS = 20_000
_RETRIES_IF_DISTURBED = 2


def cost_of(
    planned: PlannedFault, world: WorldKind, system: System, is_cancelled: Callable[[], bool]
) -> FaultCost:
    """On a new copy of the stack. A partition is held until it has outlasted a failover."""

    def measure() -> FaultCost:
        meter = _Meter(world, system, is_cancelled)
        return meter.world.run(meter.measure(planned))

    for _ in range(_RETRIES_IF_DISTURBED):
        with suppress(Disturbed):
            return measure()
    return measure()


@dataclass
class _Writes:
    began_ns: int
    last_ns: int  # of the latest acknowledgement
    attempts: list[tuple[int, str | None]] = field(default_factory=list)  # end, and key if it took

    @property
    def acknowledged(self) -> list[str]:
        return [key for _, key in self.attempts if key is not None]

    def stretches(self, missing: set[str] | None, fault_ns: int) -> list[WriteStretch]:
        """One of failures lasts from the acknowledgement before it to the one after it."""
        stretches: list[WriteStretch] = []
        for end_ns, key in self.attempts:
            end_ms, outcome = (end_ns - fault_ns) // NS_PER_MS, _outcome(key, missing)
            last = stretches[-1] if stretches else None
            if last and last.outcome == "failed":
                last.end_ms = end_ms
            if last and last.outcome == outcome:
                last.end_ms, last.writes = end_ms, last.writes + 1
            else:
                start_ms = last.end_ms if last else (self.began_ns - fault_ns) // NS_PER_MS
                stretches.append(
                    WriteStretch(outcome=outcome, start_ms=start_ms, end_ms=end_ms, writes=1)
                )
        return stretches


def _outcome(key: str | None, missing: set[str] | None) -> WriteOutcome:
    if key is None:
        return "failed"
    return "unread" if missing is None else "lost" if key in missing else "kept"


class _Meter:
    _addresses: Mapping[str, Address]

    def __init__(self, kind: WorldKind, system: System, is_cancelled: Callable[[], bool]) -> None:
        self._system = system
        self._is_cancelled = is_cancelled
        recorder = Recorder(system, on_client_crash=lambda _: None, on_election=lambda: None)
        self.world = kind.create(0, USUAL_LATENCY_US, recorder)
        recorder.now_ns = self.world.now_ns
        self._recording = recorder.recording
        # The first shard, which the faults strike, has the lowest slot.
        tag = next(each for each in itertools.count() if key_slot(b"%d" % each) == 0)
        self._keys = (f"redquake:{{{tag}}}:{number}" for number in itertools.count())

    def _poll(self) -> None:
        if self._is_cancelled():
            raise Cancelled
        asyncio.get_running_loop().call_later(_POLL_S, self._poll)

    def _connection(self, timeout_ms: int) -> Connection:
        return primary_of(self._system, self._addresses, timeout_ms, Traffic(), 0)

    async def measure(self, planned: PlannedFault) -> FaultCost:
        world, fault = self.world, planned.fault
        self._poll()
        self._addresses = await world.start(self._system)
        writes = _Writes(began_ns=world.now_ns(), last_ns=world.now_ns())
        writing = asyncio.create_task(self._write(writes))
        await asyncio.sleep(_BEFORE_S)
        elections, began_ns = len(self._recording.elections), world.now_ns()
        if isinstance(fault, Partition) and self._system.elected_roles:
            fault = replace(fault, duration_ms=await self._cut_past_failover(fault))
        else:
            world.inject(fault)
        await world.heal()
        healed_ns = world.now_ns()
        with suppress(TimeoutError):
            async with asyncio.timeout(_RECOVERY_LIMIT_S):
                while writes.last_ns <= healed_ns:
                    await asyncio.sleep(_POLL_S)
        writing.cancel()
        has_recovered = writes.last_ns > healed_ns
        if not has_recovered:
            writes.attempts.append((world.now_ns(), None))  # the one that was cancelled
        elected = self._recording.elections[elections:]
        missing = await self._missing(writes.acknowledged) if has_recovered else None
        stretches = writes.stretches(missing, began_ns)
        return FaultCost(
            title=planned.title,
            kind=fault.kind,
            duration_ms=fault.duration_ms,
            failover_ms=(elected[0].time - began_ns) // NS_PER_MS if elected else None,
            writes_acknowledged=len(writes.acknowledged),
            writes_lost=None if missing is None else len(missing),
            unavailable_ms=sum(s.end_ms - s.start_ms for s in stretches if s.outcome == "failed"),
            stretches=stretches,
        )

    async def _cut_past_failover(self, cut: Partition) -> int:
        """Time the failover, and give how long the cut lasted."""
        world, recording = self.world, self._recording
        timeouts = (n.settings.get(name, 0) for n in self._system.nodes for name in _TIMEOUTS)
        limit_ms = 2 * max(map(int, timeouts)) + _SLACK_MS
        elections, began_ns = len(recording.elections), world.now_ns()
        world.inject(replace(cut, duration_ms=_HOLD_MS))
        by_name = next(reversed(recording.began)).fault  # as the roles are about to change
        assert isinstance(by_name, Partition)
        while True:
            await asyncio.sleep(_POLL_S)
            elapsed_ms = (world.now_ns() - began_ns) // NS_PER_MS
            if len(recording.elections) > elections:
                rest_ms = outlasting_ms(elapsed_ms) - elapsed_ms
                world.inject(replace(by_name, duration_ms=rest_ms))
                return elapsed_ms + rest_ms
            if elapsed_ms > limit_ms:
                return elapsed_ms + _HOLD_MS
            world.inject(by_name)

    async def _write(self, writes: _Writes) -> None:
        connection = self._connection(_WRITE_TIMEOUT_MS)
        for key in self._keys:
            try:
                await connection.call("SET", key, 1)
            except CommandError:
                writes.attempts.append((self.world.now_ns(), None))
            else:
                writes.last_ns = self.world.now_ns()
                writes.attempts.append((writes.last_ns, key))
            await asyncio.sleep(_PERIOD_S)

    async def _missing(self, keys: list[str]) -> set[str] | None:
        """None if they cannot be read."""
        connection = self._connection(_READ_TIMEOUT_MS)
        with suppress(TimeoutError):
            async with asyncio.timeout(_RECOVERY_LIMIT_S):
                while True:
                    with suppress(CommandError):
                        await connection.call("DEL", next(self._keys))  # so it is no replica
                        values = await connection.call("MGET", *keys)
                        if not isinstance(values, list):
                            return None
                        return {k for k, value in zip(keys, values, strict=True) if value is None}
                    await asyncio.sleep(_POLL_S)
        return None
