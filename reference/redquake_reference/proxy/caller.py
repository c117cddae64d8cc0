"""Sends to the shards on behalf of one client."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from redquake_reference.engine import Client
from redquake_reference.proxy.errors import ShardDown, ShardError, Uncertain
from redquake_reference.proxy.router import Router
from redquake_reference.proxy.shard import Line, Shard, Words
from redquake_reference.wire import Error, Plain


class Caller:
    def __init__(self, router: Router, client: Client) -> None:
        self.router = router
        self.client = client
        self.loop = asyncio.get_running_loop()
        self.arrived_s = 0.0  # when the command being served reached the proxy
        self.hung_up: asyncio.Future[None] = self.loop.create_future()
        self._failures: dict[Shard, tuple[float, str]] = {}

    async def borrow(self, shard: Shard) -> Line:
        """Raises ShardDown."""
        failed_s, cause = self._failures.get(shard, (0.0, ""))
        if self.arrived_s < failed_s:  # or a pipeline would wait out one timeout for each command
            raise ShardDown(cause)
        with self.noting_failure(shard):
            return await shard.borrow(self.client.protocol)

    async def exchange(self, line: Line, commands: Sequence[Words]) -> list[Plain]:
        """Gives the line back. Raises Uncertain."""
        try:
            with self.noting_failure(line.shard):
                replies = await line.exchange(commands)
        finally:
            line.shard.give_back(line)
        line.shard.failures = 0
        return replies

    async def send(self, shard: Shard, commands: Sequence[Words]) -> list[Plain]:
        return await self.exchange(await self.borrow(shard), commands)

    async def ask(self, shard: Shard, words: Words) -> Plain:
        """An error reply is raised."""
        (reply,) = await self.send(shard, [words])
        if isinstance(reply, Error):
            raise reply
        return reply

    async def ask_each(self, parts: Mapping[Shard, Words], *, writes: bool) -> list[Plain]:
        """No part is sent unless every shard can be reached. Any error is raised."""
        lines = await self._borrow_all(list(parts))
        exchanges = [self.exchange(line, [parts[line.shard]]) for line in lines]
        outcomes = await asyncio.gather(*exchanges, return_exceptions=True)
        replies = [each[0] if isinstance(each, list) else each for each in outcomes]
        failures = [each for each in replies if isinstance(each, BaseException)]
        if not failures:
            return replies
        failure = next((each for each in failures if isinstance(each, Uncertain)), failures[0])
        if writes and len(failures) < len(replies) and type(failure) is Error:
            raise Uncertain(f"a shard refused its part ({failure.message})")
        raise failure

    @contextmanager
    def noting_failure(self, shard: Shard) -> Iterator[None]:
        try:
            yield
        except ShardError as error:
            self._failures[shard] = self.loop.time(), error.cause
            self.router.note_failure(shard)
            raise

    async def _borrow_all(self, shards: Sequence[Shard]) -> list[Line]:
        outcomes = await asyncio.gather(*map(self.borrow, shards), return_exceptions=True)
        lines = [each for each in outcomes if isinstance(each, Line)]
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                for line in lines:
                    line.shard.give_back(line)
                raise outcome
        return lines
