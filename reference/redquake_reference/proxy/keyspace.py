"""Commands on all keys. They show only keys that a client can reach, so none of a move's copies.

A SCAN starts over if keys have moved. Under `slots`, and outside a move, DBSIZE adds up the shards'
own counts, which include keys that were put there past the proxy. Otherwise it costs as much as
KEYS.
"""

from collections.abc import Mapping

from redquake_reference.engine.scanning import parse_cursor
from redquake_reference.proxy.caller import Caller
from redquake_reference.proxy.gate import Passage, Writes
from redquake_reference.proxy.request import Handler, Request
from redquake_reference.proxy.settings import MAX_SHARDS, Placement
from redquake_reference.proxy.shard import Words
from redquake_reference.wire import OK, Reply

_EPOCHS = 2**16  # that a cursor tells apart


async def _keys(caller: Caller, request: Request) -> Reply:
    return await _matching(caller, request.words)


async def _matching(caller: Caller, keys_command: Words) -> list[bytes]:
    router = caller.router
    async with router.gate.passing(Passage(None, Writes.NOTHING)):
        shards = router.live
        replies = await caller.ask_each(dict.fromkeys(shards, keys_command), writes=False)
        found = (
            key
            for shard, keys in zip(shards, replies, strict=True)
            for key in keys
            if router.serves(shard, key)
        )
        return list(dict.fromkeys(found))


async def _dbsize(caller: Caller, request: Request) -> Reply:
    router = caller.router
    async with router.gate.passing(Passage(None, Writes.NOTHING)):
        if router.settings.placement == Placement.SLOTS and not router.layout.leftovers:
            owners = (router.shards[name] for name, _ in router.layout.slots.runs())
            sizes = await caller.ask_each(dict.fromkeys(owners, request.words), writes=False)
            if not router.layout.leftovers:  # no move has begun meanwhile
                return int(sum(sizes))
    return len(await _matching(caller, (b"KEYS", b"*")))


async def _scan(caller: Caller, request: Request) -> Reply:
    """A cursor holds a shard, its own cursor, and an epoch: if keys have moved, begin again."""
    router = caller.router
    name, cursor_word, *options = request.words
    rest, epoch = divmod(parse_cursor(cursor_word), _EPOCHS)
    cursor, number = divmod(rest, MAX_SHARDS)
    async with router.gate.passing(Passage(None, Writes.NOTHING)):
        shards = router.live
        if epoch != router.layout.epoch % _EPOCHS or number >= len(shards):
            cursor, number, epoch = 0, 0, router.layout.epoch % _EPOCHS
        cursor_word, keys = await caller.ask(shards[number], (name, b"%d" % cursor, *options))
        keys = [key for key in keys if router.serves(shards[number], key)]
    cursor = int(cursor_word)
    number += cursor == 0
    if number == len(shards):
        return [b"0", keys]
    return [b"%d" % ((cursor * MAX_SHARDS + number) * _EPOCHS + epoch), keys]


async def _randomkey(caller: Caller, request: Request) -> Reply:
    router = caller.router
    has_unreachable_keys = False
    async with router.gate.passing(Passage(None, Writes.NOTHING)):
        for shard in router.shuffled():
            key: bytes | None = await caller.ask(shard, request.words)
            if key is not None and router.serves(shard, key):
                return key
            has_unreachable_keys |= key is not None
    keys = await _matching(caller, (b"KEYS", b"*")) if has_unreachable_keys else []
    return router.random.choice(keys) if keys else None


async def _flush(caller: Caller, request: Request) -> Reply:
    """FLUSHALL too empties only database 0, since the others are not the proxy's."""
    router = caller.router
    async with router.gate.passing(Passage(None, Writes.SLOTS)):
        parts = dict.fromkeys(router.shards.values(), (b"FLUSHDB", *request.words[1:]))
        await caller.ask_each(parts, writes=True)
    return OK


KEYSPACE: Mapping[str, Handler] = {
    "KEYS": _keys,
    "DBSIZE": _dbsize,
    "SCAN": _scan,
    "RANDOMKEY": _randomkey,
    "FLUSHDB": _flush,
    "FLUSHALL": _flush,
}
