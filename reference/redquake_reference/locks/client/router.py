"""Sends a request to one node after another, until one gives an answer."""

import asyncio
import contextlib
import math
from collections.abc import Sequence
from urllib.parse import urlsplit

from redquake_core.errors import UsageError
from redquake_core.text import hide_passwords
from redquake_reference.address import Address
from redquake_reference.link import Link
from redquake_reference.locks.client.errors import OutcomeUnknown, Unavailable
from redquake_reference.locks.consensus import REQUEST_TIMEOUT_S
from redquake_reference.wire import Error, Plain

ATTEMPT_S = REQUEST_TIMEOUT_S + 0.5  # by then, a node that is alive has said something

_DIAL_S = 1.0
_PAUSE_AFTER_ROUND_S = 0.1
_MAX_IDLE_LINES = 8
# A repeat that gets one of these has not learnt what became of the earlier copy.
_NOT_RECALLED = ("NOSESSION", "FORGOTTEN")


def parse_address(url: str) -> Address:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"redis://{url}")
        if parts.scheme == "redis" and parts.hostname and parts.port and "@" not in parts.netloc:
            return parts.hostname, parts.port
    raise UsageError(f"{hide_passwords(url)!r} is not an address such as redis://127.0.0.1:7000")


class _Patience:
    """How long a request may take. A node's sign that it is still queued renews this."""

    def __init__(self, timeout_s: float, wait_s: float, attempt_s: float) -> None:
        self._clock_s = asyncio.get_running_loop().time
        self._timeout_s = timeout_s
        self._attempt_s = attempt_s
        self._deadline_s = self._clock_s() + timeout_s
        self._latest_s = self._deadline_s + wait_s

    @property
    def is_spent(self) -> bool:
        return self._clock_s() >= self._deadline_s

    def attempt_end_s(self, longest_s: float = math.inf) -> float:
        return min(self._clock_s() + min(self._attempt_s, longest_s), self._deadline_s)

    def renew(self) -> None:
        self._deadline_s = min(self._clock_s() + self._timeout_s, self._latest_s)


class _Line:
    """A connection that carries one request at a time."""

    link: Link
    _request: tuple[_Patience, asyncio.Timeout] | None = None

    async def exchange(self, words: Sequence[bytes], patience: _Patience) -> Plain:
        try:
            async with asyncio.timeout_at(patience.attempt_end_s()) as limit:
                self._request = patience, limit
                return await self.link.call(*words)
        except BaseException:
            self.link.close()  # which also tells the node that nobody waits here
            raise
        finally:
            self._request = None

    def hear_beat(self, beat: Plain) -> None:
        if self._request is not None:
            patience, limit = self._request
            if not limit.expired():
                patience.renew()
                limit.reschedule(patience.attempt_end_s())


class Router:
    def __init__(self, addresses: Sequence[Address]) -> None:
        self._addresses = list(addresses)
        self._moves = 0
        self._is_closed = False
        self._busy: dict[_Line, None] = {}
        self._idle: list[_Line] = []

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
        patience = _Patience(timeout_s, wait_s, attempt_s)
        in_doubt, failures = False, 0
        silence, refusal = "timed out", None
        while not (patience.is_spent or self._is_closed):
            moves, line = self._moves, None
            try:
                line = await self._take_line(patience)
                reply = await self._use(line, words, patience)
            except OSError as error:
                in_doubt |= changes_locks and line is not None
                silence = str(error) or "timed out"
            else:
                code = reply.code if isinstance(reply, Error) else None
                if in_doubt and code in _NOT_RECALLED:
                    raise OutcomeUnknown(f"a reply was lost, and then: {reply}")
                if code not in ("TRYAGAIN", "UNKNOWN"):
                    return reply
                in_doubt |= changes_locks and code == "UNKNOWN"
                refusal = str(reply)
            self._move_on(moves)
            failures += 1
            if failures % len(self._addresses) == 0:
                await asyncio.sleep(_PAUSE_AFTER_ROUND_S)
        # What a live node said tells more than that another is down.
        problem = "this client is closed" if self._is_closed else refusal or silence
        failure = OutcomeUnknown if in_doubt else Unavailable
        raise failure(f"no node answered {words[0].decode()} with an outcome in time: {problem}")

    def close(self) -> None:
        self._is_closed = True
        self._drop_lines()

    def _drop_lines(self) -> None:
        for line in (*self._busy, *self._idle):
            line.link.close()
        self._idle.clear()

    def _move_on(self, moves: int) -> None:
        """Requests that still wait at the node that failed follow too, and keep their places."""
        if moves == self._moves:
            self._moves += 1
            self._drop_lines()

    async def _take_line(self, patience: _Patience) -> _Line:
        while self._idle:
            if (line := self._idle.pop()).link.is_open:
                return line
        line, address = _Line(), self._addresses[self._moves % len(self._addresses)]
        async with asyncio.timeout_at(patience.attempt_end_s(_DIAL_S)):
            line.link = await Link.open(address, line.hear_beat)
        if len(self._addresses) == 1:
            nodes = await line.exchange([b"NODES"], patience)
            if not isinstance(nodes, list):
                line.link.close()
                raise UsageError("{} port {} is not a lock service".format(*address))
            known = [address, *((host.decode(), port) for host, port in nodes)]
            self._addresses, self._moves = list(dict.fromkeys(known)), 0
        return line

    async def _use(self, line: _Line, words: Sequence[bytes], patience: _Patience) -> Plain:
        self._busy[line] = None
        try:
            reply = await line.exchange(words, patience)
        finally:
            del self._busy[line]
        if len(self._idle) < _MAX_IDLE_LINES and not self._is_closed:
            self._idle.append(line)
        else:
            line.link.close()
        return reply
