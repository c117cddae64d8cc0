"""Random placement: a queue is spread over all the shards, as a list of that name on each.

A push goes to one shard, and replies with the length there. A pop tries each shard, and gives nil
only if all are empty; with a count it takes from one. Blocking pops poll. There is no order between
shards.
"""

import asyncio
import math
from collections.abc import Mapping

from redquake_reference.engine.arguments import timeout_ms
from redquake_reference.proxy.caller import Caller
from redquake_reference.proxy.errors import ShardDown
from redquake_reference.proxy.request import Handler, Request
from redquake_reference.proxy.shard import Words
from redquake_reference.wire import NULL_ARRAY, Plain, Reply

_POLL_S = 0.02


async def _push(caller: Caller, request: Request) -> Reply:
    length: int = await caller.ask(caller.router.locate(request.keys[0]), request.words)
    return length


async def _pop(caller: Caller, request: Request) -> Reply:
    popped: Reply = await _pop_anywhere(caller, request.words)
    return popped


async def _pop_anywhere(caller: Caller, words: Words) -> Plain:
    """Nil only if every shard said so."""
    reply, down = None, None
    for shard in caller.router.shuffled():
        try:
            reply = await caller.ask(shard, words)
        except ShardDown as error:
            down = error
        if reply not in (None, NULL_ARRAY):
            return reply
    if down is not None:
        raise down
    return reply


async def _blocking_pop(caller: Caller, request: Request) -> Reply:
    """It polls: blocked on several shards at once, it could be given an item by each."""
    pop = request.command.name.removeprefix("B").encode()
    wait_s = timeout_ms(request.words[-1], now_ms=0) / 1000 or math.inf
    deadline_s = caller.loop.time() + wait_s
    while True:
        for key in request.keys:
            if (item := await _pop_anywhere(caller, (pop, key))) is not None:
                return [key, item]
        left_s = deadline_s - caller.loop.time()
        if left_s > 0:
            await asyncio.wait([caller.hung_up], timeout=min(left_s, _POLL_S))
        if left_s <= _POLL_S or caller.hung_up.done():
            return NULL_ARRAY


async def _llen(caller: Caller, request: Request) -> Reply:
    parts = dict.fromkeys(caller.router.live, request.words)
    return int(sum(await caller.ask_each(parts, writes=False)))


async def _count_keys(caller: Caller, request: Request) -> Reply:
    """A key counts once, on however many shards it is."""
    count = 0
    for key in request.keys:
        parts = dict.fromkeys(caller.router.live, (request.words[0], key))
        count += any(await caller.ask_each(parts, writes=bool(request.writes)))
    return count


QUEUES: Mapping[str, Handler] = {
    **dict.fromkeys(("LPUSH", "RPUSH"), _push),
    **dict.fromkeys(("LPOP", "RPOP"), _pop),
    **dict.fromkeys(("BLPOP", "BRPOP"), _blocking_pop),
    **dict.fromkeys(("DEL", "UNLINK", "EXISTS"), _count_keys),
    "LLEN": _llen,
}
