"""Blocking commands. One waits on its shard, and follows its keys if they change places."""

import asyncio
import math

from redquake_reference.engine.arguments import timeout_ms, whole_timeout_ms
from redquake_reference.proxy.caller import Caller
from redquake_reference.proxy.errors import ShardError, Uncertain
from redquake_reference.proxy.gate import Passage
from redquake_reference.proxy.request import Request
from redquake_reference.proxy.shard import Line, Shard
from redquake_reference.wire import NULL_ARRAY, Error, Plain, Reply

_UNBLOCK_AGAIN_S = 0.005


async def block(caller: Caller, request: Request) -> Reply:
    return await _Blocked(caller, request).reply()


class _Blocked:
    def __init__(self, caller: Caller, request: Request) -> None:
        self._caller = caller
        self._request = request
        self._words = list(request.words)
        self._reads_streams = request.command.group == "stream"
        self._timeout_at = self._find_timeout()
        self._deadline_s = caller.loop.time() + self._wait_s()

    async def reply(self) -> Reply:
        caller, router, request = self._caller, self._caller.router, self._request
        while True:
            hurry: asyncio.Future[None] = caller.loop.create_future()
            async with router.gate.passing(Passage(request.keys, request.writes, hurry)):
                reply: Reply = await self._try(router.locate_all(request.keys), hurry)
            if reply in (None, NULL_ARRAY) and caller.hung_up.done():
                caller.client.closing = True  # as in Redis, what it sent after this never runs
            is_over = caller.loop.time() >= self._deadline_s or caller.hung_up.done()
            if reply not in (None, NULL_ARRAY) or is_over or not hurry.done():
                return reply
            self._shorten_timeout()

    async def _try(self, shard: Shard, hurry: asyncio.Future[None]) -> Plain:
        caller, router = self._caller, self._caller.router

        def follow_keys() -> None:
            if not hurry.done() and {shard} != set(map(router.locate, self._request.keys)):
                hurry.set_result(None)

        router.observers[follow_keys] = None
        try:
            await self._pin_latest_ids(shard)
            line = await caller.borrow(shard)
            try:
                with caller.noting_failure(shard):
                    return await self._wait_on(line, hurry)
            finally:
                shard.give_back(line)
        finally:
            del router.observers[follow_keys]

    async def _wait_on(self, line: Line, hurry: asyncio.Future[None]) -> Plain:
        """Silence is no sign of failure here, so the shard is asked on another line."""
        loop, shard, hung_up = self._caller.loop, line.shard, self._caller.hung_up
        line.is_owed_replies = True
        call = line.link.call(*self._words)
        due_s = max(self._deadline_s, loop.time())
        while not call.done():
            if hung_up.done():
                return await _hang_up(line, call)
            if loop.time() >= due_s + shard.timeout_s:
                raise line.silence()
            if hurry.done():
                due_s = min(due_s, loop.time())
                await _ask_aside(shard, call, b"CLIENT", b"UNBLOCK", line.client_id)
                await asyncio.wait([call], timeout=_UNBLOCK_AGAIN_S)  # it may not have arrived
                continue
            news, _ = await asyncio.wait(
                [call, hurry, hung_up], timeout=shard.timeout_s, return_when=asyncio.FIRST_COMPLETED
            )
            if not news:
                await _ask_aside(shard, call, b"PING")
        if call.exception() is not None:
            raise line.loss()
        line.is_owed_replies = False
        return call.result()

    def _find_timeout(self) -> int | None:
        if self._reads_streams:
            keys_at = self._request.command.key_positions(self._words)[0]
            options, at, found = self._words[: keys_at - 1], 1, None
            while at + 1 < len(options):
                option = options[at].upper()
                found = at + 1 if option == b"BLOCK" else found
                at += {b"GROUP": 3, b"NOACK": 1}.get(option, 2)
            return found
        return 1 if self._request.command.name.endswith("MPOP") else -1

    def _wait_s(self) -> float:
        if self._timeout_at is None:
            return 0
        parse = whole_timeout_ms if self._reads_streams else timeout_ms
        try:
            return parse(self._words[self._timeout_at], 0) / 1000 or math.inf
        except Error:  # the shard will refuse it
            return 0

    def _shorten_timeout(self) -> None:
        if self._timeout_at is not None and self._deadline_s < math.inf:
            left_ms = max(2, math.ceil((self._deadline_s - self._caller.loop.time()) * 1000))
            word = b"%d" % left_ms if self._reads_streams else b"%.3f" % (left_ms / 1000)
            self._words[self._timeout_at] = word

    async def _pin_latest_ids(self, shard: Shard) -> None:
        """Sent a second time, XREAD's `$` would skip what was added in between."""
        keys = self._request.keys
        if self._request.command.name != "XREAD" or self._timeout_at is None:
            return
        for at, key in enumerate(keys, len(self._words) - len(keys)):
            if self._words[at] == b"$":
                last_entry = (b"XREVRANGE", key, b"+", b"-", b"COUNT", b"1")
                (entries,) = await self._caller.send(shard, [last_entry])
                if isinstance(entries, list):
                    self._words[at] = entries[0][0] if entries else b"0-0"


async def _hang_up(line: Line, call: asyncio.Future[Plain]) -> Plain:
    """As the client did: if it only stopped writing, it still gets a reply that needs no wait."""
    line.link.stop_writing()
    await asyncio.wait([call], timeout=line.shard.timeout_s)
    return call.result() if call.done() and call.exception() is None else NULL_ARRAY


async def _ask_aside(shard: Shard, call: asyncio.Future[Plain], *words: bytes) -> None:
    """A failure is that of the blocked call too, unless it has been answered meanwhile."""
    try:
        async with shard.borrowed() as line:
            await line.exchange([words])
    except ShardError as error:
        if not call.done():
            raise Uncertain(error.cause) from None
