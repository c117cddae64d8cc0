"""The operator's connections, one to each node that it has spoken to."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from redquake_reference.link import Link
from redquake_reference.wire import Error
from redquake_worlds.resharding import ReshardError
from redquake_worlds.world import Address

T = TypeVar("T")

Words = Sequence[str | bytes | int]

_TIMEOUT_S = 6.0
_FIRST_RETRY_S = 0.005
_LONGEST_RETRY_S = 0.2


class Refusal(ReshardError):
    def __init__(self, node: str, words: Words, error: Error) -> None:
        super().__init__(f"{node} answered {words[0]!s} with {error.message}")
        self.code = error.code


class Console:
    def __init__(self, addresses: Mapping[str, Address]) -> None:
        self.addresses = addresses
        self._links: dict[str, Link] = {}

    async def call(self, node: str, *words: str | bytes | int, limit_s: float = _TIMEOUT_S) -> Any:
        return (await self.pipeline(node, words, limit_s=limit_s))[0]

    async def pipeline(self, node: str, *commands: Words, limit_s: float = _TIMEOUT_S) -> list[Any]:
        try:
            async with asyncio.timeout(limit_s):
                link = await self._link(node)
                calls = [link.call(*map(_encoded, words)) for words in commands]
                replies = [await call for call in calls]
        except OSError:
            if stale := self._links.pop(node, None):
                stale.close()
            raise ReshardError(f"{node} did not answer {commands[0][0]!s}") from None
        for words, reply in zip(commands, replies, strict=True):
            if isinstance(reply, Error):
                raise Refusal(node, words, reply)
        return replies

    def close(self) -> None:
        while self._links:
            self._links.popitem()[1].close()

    async def _link(self, node: str) -> Link:
        if node not in self._links or not self._links[node].is_open:
            self._links[node] = await Link.open(self.addresses[node])
        return self._links[node]


async def retry_for(attempt: Callable[[], Awaitable[T]], limit_s: float) -> T:
    """Try ever less often until there is no error. Past the limit, the last one is raised."""
    loop = asyncio.get_running_loop()
    give_up_s, retry_s = loop.time() + limit_s, _FIRST_RETRY_S
    while True:
        try:
            return await attempt()
        except ReshardError:
            if loop.time() >= give_up_s:
                raise
        await asyncio.sleep(retry_s)
        retry_s = min(2 * retry_s, _LONGEST_RETRY_S)


def _encoded(word: str | bytes | int) -> bytes:
    return word if isinstance(word, bytes) else str(word).encode()
