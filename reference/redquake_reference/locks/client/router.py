"""Sends a request to one node after another, until one gives an answer."""

import asyncio
import contextlib
from collections.abc import Sequence
from urllib.parse import urlsplit

from redquake_core.errors import UsageError
from redquake_core.text import hide_passwords
from redquake_reference.link import Address, Link
from redquake_reference.locks.client.errors import OutcomeUnknown, Unavailable
from redquake_reference.locks.consensus import REQUEST_TIMEOUT_S
from redquake_reference.wire import Error, Plain

ATTEMPT_S = REQUEST_TIMEOUT_S + 0.5  # by then, a node that is alive has said something

_DIAL_S = 1.0
_PAUSE_AFTER_ROUND_S = 0.1
_LONGEST_SILENCE_S = 60.0  # a long wait is repeated this often, in case its connection is dead
_MAX_IDLE_LINKS = 8
# A repeat that gets one of these has not learnt what became of the earlier copy.
_NOT_RECALLED = ("NOSESSION", "FORGOTTEN")


def parse_address(url: str) -> Address:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"redis://{url}")
        if parts.scheme == "redis" and parts.hostname and parts.port and "@" not in parts.netloc:
            return parts.hostname, parts.port
    raise UsageError(f"{hide_passwords(url)!r} is not an address such as redis://127.0.0.1:7000")


class Router:
    """A connection carries one request at a time, and is never used again after a timeout."""

    def __init__(self, addresses: Sequence[Address]) -> None:
        self._addresses = list(addresses)
        self._moves = 0
        self._links: dict[Link, None] = {}  # all to the present node
        self._idle: list[Link] = []

    async def call(
        self,
        words: Sequence[bytes],
        timeout_s: float,
        *,
        changes_locks: bool = False,
        wait_s: float = 0,
        attempt_s: float = ATTEMPT_S,
    ) -> Plain:
        """Repeats `words`, which must be safe to repeat. An error reply is a value."""
        loop = asyncio.get_running_loop()
        waited_out_s = loop.time() + wait_s
        deadline_s = waited_out_s + timeout_s
        in_doubt, failures, problem = False, 0, "no time to try"
        while (now_s := loop.time()) < deadline_s:
            moves, link = self._moves, None
            silence_s = min(max(0, waited_out_s - now_s), _LONGEST_SILENCE_S) + attempt_s
            try:
                link = await self._take_link(min(now_s + _DIAL_S, now_s + attempt_s, deadline_s))
                reply = await self._exchange(link, words, min(now_s + silence_s, deadline_s))
            except OSError as error:
                in_doubt |= changes_locks and link is not None
                problem = str(error) or "timed out"
            else:
                code = reply.code if isinstance(reply, Error) else None
                if in_doubt and code in _NOT_RECALLED:
                    raise OutcomeUnknown(f"a reply was lost, and then: {reply}")
                if code not in ("TRYAGAIN", "UNKNOWN"):
                    return reply
                in_doubt |= changes_locks and code == "UNKNOWN"
                problem = str(reply)
            self._move_on(moves)
            failures += 1
            if failures % len(self._addresses) == 0:
                await asyncio.sleep(_PAUSE_AFTER_ROUND_S)
        failure = OutcomeUnknown if in_doubt else Unavailable
        raise failure(f"no node answered {words[0].decode()} in time (the last: {problem})")

    def close(self) -> None:
        for link in self._links:
            link.close()
        self._links.clear()
        self._idle.clear()

    def _move_on(self, moves: int) -> None:
        """Requests that still wait at the node that failed follow too, and keep their places."""
        if moves == self._moves:
            self._moves += 1
            self.close()

    async def _take_link(self, deadline_s: float) -> Link:
        while self._idle:
            link = self._idle.pop()
            if link.is_open:
                return link
            del self._links[link]
        async with asyncio.timeout_at(deadline_s):
            link = await Link.open(self._addresses[self._moves % len(self._addresses)])
            self._links[link] = None
            if len(self._addresses) == 1:
                await self._learn_nodes(link)
        return link

    async def _learn_nodes(self, link: Link) -> None:
        nodes = await link.call(b"NODES")
        if not isinstance(nodes, list):
            self.close()
            host, port = self._addresses[0]
            raise UsageError(f"{host} port {port} is not a lock service: it said {nodes}")
        known = [*self._addresses, *((host.decode(), port) for host, port in nodes)]
        self._addresses, self._moves = list(dict.fromkeys(known)), 0

    async def _exchange(self, link: Link, words: Sequence[bytes], deadline_s: float) -> Plain:
        answered = False
        try:
            async with asyncio.timeout_at(deadline_s):
                reply = await link.call(*words)
            answered = True
            return reply
        finally:
            if answered and link in self._links and len(self._idle) < _MAX_IDLE_LINKS:
                self._idle.append(link)
            else:
                self._links.pop(link, None)
                link.close()
