"""Libraries of functions, which every shard holds alike."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from redquake_reference.proxy.caller import Caller
from redquake_reference.proxy.errors import ShardError
from redquake_reference.proxy.request import Handler, Request
from redquake_reference.proxy.shard import Shard, Words
from redquake_reference.wire import Error, Plain, Reply

_LIST_CODE: Words = (b"FUNCTION", b"LIST", b"WITHCODE")


async def _change(caller: Caller, request: Request) -> Reply:
    async with caller.router.libraries_turn:
        parts = dict.fromkeys(caller.router.shards.values(), request.words)
        reply: Reply = (await caller.ask_each(parts, writes=True))[0]
        return reply


async def _read(caller: Caller, request: Request) -> Reply:
    reply: Reply = await caller.ask(caller.router.live[0], request.words)
    return reply


async def read_libraries(caller: Caller) -> dict[bytes, bytes]:
    """The code of each, by name."""
    return _codes_in(await caller.ask(caller.router.live[0], _LIST_CODE))


async def copy_libraries(sources: Sequence[Shard], target: Shard) -> None:
    """From the first source that answers. Raises Error if the target refuses one."""
    codes: dict[bytes, bytes] = {}
    for source in sources:
        with suppress(ShardError):
            async with source.borrowed() as line:
                (listing,) = await line.exchange([_LIST_CODE])
            codes = {} if isinstance(listing, Error) else _codes_in(listing)  # it has no FUNCTION
            break
    if codes:
        async with target.borrowed() as line:
            await line.demand([(b"FUNCTION", b"LOAD", b"REPLACE", code) for code in codes.values()])


def _codes_in(listing: Plain) -> dict[bytes, bytes]:
    libraries = (dict(zip(each[::2], each[1::2], strict=True)) for each in listing)
    return {library[b"library_name"]: library[b"library_code"] for library in libraries}


FUNCTIONS: Mapping[str, Handler] = {
    **{f"FUNCTION {name}": _change for name in ("LOAD", "DELETE", "FLUSH", "RESTORE")},
    **{f"FUNCTION {name}": _read for name in ("LIST", "DUMP", "STATS")},
}
