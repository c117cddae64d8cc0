"""Commands whose keys are independent, so that each shard can do its own part."""

from collections.abc import Mapping

from redquake_reference.engine.errors import wrong_arity
from redquake_reference.proxy.caller import Caller
from redquake_reference.proxy.request import Handler, Request, passage_of
from redquake_reference.proxy.shard import Shard
from redquake_reference.wire import OK, Plain, Reply


async def _mget(caller: Caller, request: Request) -> Reply:
    shards, replies = await _fan_out(caller, request, words_per_key=1)
    values = {shard: iter(reply) for shard, reply in replies.items()}
    return [next(values[shard]) for shard in shards]


async def _mset(caller: Caller, request: Request) -> Reply:
    if len(request.words) % 2 == 0:
        raise wrong_arity(request.command.name)
    await _fan_out(caller, request, words_per_key=2)
    return OK


async def _count(caller: Caller, request: Request) -> Reply:
    _, counts = await _fan_out(caller, request, words_per_key=1)
    return int(sum(counts.values()))


async def _fan_out(
    caller: Caller, request: Request, words_per_key: int
) -> tuple[list[Shard], dict[Shard, Plain]]:
    """The shard of each key, and the reply of each shard."""
    name, *words = request.words
    async with caller.router.gate.passing(passage_of([request])):
        shards = [caller.router.locate(key) for key in request.keys]
        parts = {shard: [name] for shard in shards}
        for at, word in enumerate(words):
            parts[shards[at // words_per_key]].append(word)
        replies = await caller.ask_each(parts, writes=bool(request.writes))
    return shards, dict(zip(parts, replies, strict=True))


FAN_OUT: Mapping[str, Handler] = {
    "MGET": _mget,
    "MSET": _mset,
    **dict.fromkeys(("DEL", "UNLINK", "EXISTS", "TOUCH"), _count),
}
