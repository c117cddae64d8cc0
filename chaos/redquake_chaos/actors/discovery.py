"""Finds the primary as Sentinel's clients do: ask a sentinel, and check the node that it names."""

from collections.abc import Sequence
from contextlib import closing

from redquake_chaos.actors.client import CommandError, Connection, Session, Traffic
from redquake_worlds.systems import SERVICE
from redquake_worlds.world import Address

FINDING_THE_PRIMARY = ("SENTINEL", "ROLE")
# What client libraries send to get ready, as against what their callers ask for.
GETTING_READY = ("CLIENT", "CLUSTER", "COMMAND", "HELLO", "SCRIPT")

_LONGEST_ASK_MS = 200  # there are other sentinels to ask


class PrimaryConnection(Connection):
    """It keeps its primary until the socket closes, so it may learn of a failover late."""

    def __init__(
        self,
        sentinels: Sequence[Address],
        timeout_ms: int,
        traffic: Traffic,
        service: str = SERVICE,
    ) -> None:
        super().__init__(sentinels[0], timeout_ms, traffic)
        self._service = service
        ask_ms = min(timeout_ms, _LONGEST_ASK_MS)
        self._sentinels = [Connection(address, ask_ms, Traffic()) for address in sentinels]

    async def _open(self) -> Session:
        session = await self._dial(await self._ask_sentinels())
        match await session.call("ROLE"):
            case [b"master", *_]:
                return session
        session.transport.close()
        self._sentinels.append(self._sentinels.pop(0))
        raise CommandError("the node that a sentinel named is not a primary")

    async def _ask_sentinels(self) -> Address:
        for sentinel in list(self._sentinels):
            try:
                with closing((session := await sentinel.session()).transport):
                    reply = await session.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._service)
            except CommandError:
                reply = None
            match reply:
                case [bytes(host), bytes(port)]:
                    return host.decode(), int(port)
            self._sentinels.append(self._sentinels.pop(0))
        raise CommandError("no sentinel answered")
