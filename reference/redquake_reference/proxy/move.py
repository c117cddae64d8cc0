"""Moves slots and their keys from one shard to another while both serve.

The source owns the slots while their keys are copied. Then commands on them are held, what they
wrote meanwhile is copied again, and the table changes in one durable step. So whenever a move
fails, one shard has all the keys. The other has leftovers, which no client sees, and which are
cleared before it can own those slots.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Set
from contextlib import aclosing, asynccontextmanager

from redquake_reference.engine.errors import text
from redquake_reference.proxy.gate import Changes
from redquake_reference.proxy.router import Router
from redquake_reference.proxy.shard import Line, Shard, Words
from redquake_reference.slots import key_slot
from redquake_reference.wire import Error

_SCANNED_AT_ONCE = b"1000"
_COPIED_AT_ONCE = 32
_CATCH_UP_ROUNDS = 4
_NO_DEADLINE, _NO_KEY = -1, -2


async def move_slots(router: Router, slots: set[int], source: Shard, target: Shard) -> None:
    """Raises Error, and then the slots are still the source's."""
    if (run_id := await source.run_id()) is not None and run_id == await target.run_id():
        raise Error(f"ERR shards {source.name} and {target.name} are the same server")
    await clear_leftovers(router, target)
    # One connection to each throughout, so that neither can restart unnoticed.
    async with _swept_line(source) as giver, _swept_line(target) as taker:
        await Move(router, slots, giver, taker).run()


async def clear_leftovers(router: Router, shard: Shard) -> None:
    if slots := router.layout.leftovers.get(shard.name):
        async with _swept_line(shard) as line:
            async for keys in _keys_in(line, slots):
                await line.ask(b"UNLINK", *keys)
        del router.layout.leftovers[shard.name]
        router.keep()


class Move:
    def __init__(self, router: Router, slots: set[int], source: Line, target: Line) -> None:
        self._router = router
        self._slots = slots
        self._source = source
        self._target = target
        self._clock_lead_ms = 0

    async def run(self) -> None:
        router, slots = self._router, self._slots
        await self._refuse_strangers()
        self._clock_lead_ms = await self._measure_clock_lead_ms()
        router.layout.leftovers[self._target.shard.name] = set(slots)
        router.keep()
        with router.gate.noting_changes(slots) as changes:
            await self._source.shard.sweep(self._source)
            async for keys in _keys_in(self._source, slots):
                await self._copy(keys)
            for _ in range(_CATCH_UP_ROUNDS):
                if len(changes.keys) > _COPIED_AT_ONCE:
                    await self._copy_changed_keys(changes)
            async with router.gate.closed(slots):
                await self._copy_changed_keys(changes)
                await self._copy_changed_slots(changes)
                await self._target.ask(b"PING")
                router.hand_over(slots, self._source.shard, self._target.shard)

    def restore_command(self, key: bytes, payload: bytes, deadline_ms: int) -> Words:
        ttl = 0 if deadline_ms == _NO_DEADLINE else max(1, deadline_ms + self._clock_lead_ms)
        return b"RESTORE", key, b"%d" % ttl, payload, b"REPLACE", b"ABSTTL"

    async def _refuse_strangers(self) -> None:
        """They would be overwritten, or would appear to clients out of nowhere."""
        async with aclosing(_keys_in(self._target, self._slots)) as found:
            if keys := await anext(found, None):
                raise Error(
                    f"ERR shard {self._target.shard.name} has keys of its own in these slots, "
                    f"such as {text(keys[0])!a}"
                )

    async def _measure_clock_lead_ms(self) -> int:
        """How far the target's clock is surely ahead. Where clocks agree, deadlines stay exact."""
        before_ms = await _clock_ms(self._source)
        target_ms = await _clock_ms(self._target)
        after_ms = await _clock_ms(self._source)
        return target_ms - min(max(target_ms, before_ms), after_ms)

    async def _copy_changed_keys(self, changes: Changes) -> None:
        keys, changes.keys = changes.keys, set()
        await self._source.shard.sweep(self._source)  # a write that timed out lands now or never
        await self._copy(sorted(keys))

    async def _copy_changed_slots(self, changes: Changes) -> None:
        if changes.slots:
            async for keys in _keys_in(self._target, changes.slots):
                await self._target.ask(b"UNLINK", *keys)
            async for keys in _keys_in(self._source, changes.slots):
                await self._copy(keys)

    async def _copy(self, keys: list[bytes]) -> None:
        for start in range(0, len(keys), _COPIED_AT_ONCE):
            batch = keys[start : start + _COPIED_AT_ONCE]
            reads = [(name, key) for key in batch for name in (b"DUMP", b"PEXPIRETIME")]
            replies = await self._source.demand(reads)
            writes = [
                (b"UNLINK", key)
                if payload is None or deadline_ms == _NO_KEY
                else self.restore_command(key, payload, deadline_ms)
                for key, payload, deadline_ms in zip(
                    batch, replies[::2], replies[1::2], strict=True
                )
            ]
            await self._target.demand(writes)


@asynccontextmanager
async def _swept_line(shard: Shard) -> AsyncIterator[Line]:
    async with shard.borrowed() as line:
        await shard.sweep(line)
        yield line


async def _keys_in(line: Line, slots: Set[int]) -> AsyncGenerator[list[bytes], None]:
    cursor = None
    while cursor != b"0":
        cursor, keys = await line.ask(b"SCAN", cursor or b"0", b"COUNT", _SCANNED_AT_ONCE)
        if found := [key for key in keys if key_slot(key) in slots]:
            yield found


async def _clock_ms(line: Line) -> int:
    seconds, microseconds = await line.ask(b"TIME")
    return int(seconds) * 1000 + int(microseconds) // 1000
