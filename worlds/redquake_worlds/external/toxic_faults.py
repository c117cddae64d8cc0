"""Faults on links, as toxics.

Toxiproxy cannot tell senders apart or see commands. So each connection has a proxy of its own, and
triggers are matched before it, as in any world.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal

from redquake_core.steps import MAX_DURATION_MS, Delay, DropReply
from redquake_worlds.external.address import Address as Target
from redquake_worlds.external.confining import Confinement
from redquake_worlds.external.memory import MemoryGuard
from redquake_worlds.external.relay import PrefixingRelay
from redquake_worlds.external.toxiproxy import Proxies
from redquake_worlds.net.connection import End, TcpConnection
from redquake_worlds.net.faults import Nemesis
from redquake_worlds.net.network import Cut, Network
from redquake_worlds.net.roles import Roles
from redquake_worlds.process.host import RealLoop
from redquake_worlds.world import Observer, Strike

_Stream = Literal["upstream", "downstream"]  # commands, and replies


class ToxicRelay(PrefixingRelay):
    _path: str

    def __init__(
        self,
        host: RealLoop,
        target: Target,
        confinement: Confinement,
        memory: MemoryGuard,
        proxies: Proxies,
        on_made: Callable[["ToxicRelay"], None],
    ) -> None:
        super().__init__(host, target, confinement, memory)
        self._proxies = proxies
        self._on_made = on_made
        self._holds: Counter[_Stream] = Counter()
        self._loses_replies = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._on_made(self)

    def hold(self, stream: _Stream) -> None:
        """A latency toxic lets go of its bytes when it is removed, as a partition must."""
        self._holds[stream] += 1
        if self._holds[stream] == 1:
            self._add_toxic("latency", stream, latency=MAX_DURATION_MS)

    def release(self, stream: _Stream) -> None:
        self._holds[stream] -= 1
        if not self._holds[stream]:
            self._request("delete", f"/toxics/latency_{stream}")

    def lose_replies(self, *, then_reset: bool) -> None:
        if not self._loses_replies:
            self._loses_replies = self._may_end = True
            self._add_toxic("reset_peer" if then_reset else "timeout", "downstream", timeout=0)

    def sever(self) -> None:
        self._may_end = True
        self._request("post", "", enabled=False)

    async def _route(self) -> Target:
        self._path, endpoint = await asyncio.to_thread(self._proxies.add, self._target)
        return self._target.via(endpoint)

    def _add_toxic(self, kind: str, stream: _Stream, **attributes: int) -> None:
        name = f"{kind}_{stream}"
        self._request("post", "/toxics", name=name, type=kind, stream=stream, attributes=attributes)

    def _request(self, method: str, below: str, **body: object) -> None:
        request = self._proxies.request
        self.do(lambda: asyncio.to_thread(request, method, self._path + below, **body))


class ToxicNemesis(Nemesis):
    """A toxic is added in its connection's queue, so it falls between the right two commands."""

    def __init__(self, network: Network, node: str, observer: Observer) -> None:
        super().__init__(network, {}, Roles(()), observer)
        self._node = node
        self._relays: dict[End, ToxicRelay] = {}
        self._held_by: dict[Cut, list[tuple[ToxicRelay, _Stream]]] = {}

    def watch(self, relay: ToxicRelay) -> None:
        self._relays[relay.end] = relay
        for cut in self._held_by:
            self._hold_if_cut(relay, cut)

    def _cut(self, cut: Cut) -> Callable[[], None]:
        def mend() -> None:
            for relay, stream in self._held_by.pop(cut):
                relay.release(stream)

        self._held_by[cut] = []
        for end, relay in self._relays.items():
            if not end.closing:
                self._hold_if_cut(relay, cut)
        return mend

    def _hold_if_cut(self, relay: ToxicRelay, cut: Cut) -> None:
        client = relay.end.peer.loop.name
        is_cut: dict[_Stream, bool] = {
            "upstream": cut(client, self._node),
            "downstream": cut(self._node, client),
        }
        for stream in filter(is_cut.__getitem__, is_cut):
            relay.hold(stream)
            self._held_by[cut].append((relay, stream))

    def _send(
        self, connection: TcpConnection, command: str, data: bytes, afterwards: Iterable[Strike]
    ) -> None:
        """The toxic that a reply is to meet must be there before its command is."""
        on_reply = [each for each in afterwards if isinstance(each.fault, Delay | DropReply)]
        for strike in on_reply:
            self._strike(strike, connection)
        others = [each for each in afterwards if each not in on_reply]
        super()._send(connection, command, data, others)

    def _delay(self, strike: Strike, fault: Delay, connection: TcpConnection) -> None:
        stream: _Stream = "upstream" if fault.trigger.when == "before" else "downstream"

        def hold() -> None:
            relay = self._relays[connection.server]
            relay.hold(stream)
            self._last_for(fault.duration_ms, strike, partial(relay.release, stream))

        connection.requests.then(hold)

    def _drop_reply(self, strike: Strike, fault: DropReply, connection: TcpConnection) -> None:
        self._relays[connection.server].lose_replies(then_reset=fault.then == "reset")
        self._silenced.append(connection)
        self._observer.fault_began(strike)

    def _end_at_once(self, connection: TcpConnection) -> None:
        connection.requests.then(lambda: self._relays[connection.server].sever())
