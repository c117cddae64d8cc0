"""What each fault does. They act on hosts and links, so they strike any client alike."""

import asyncio
from collections.abc import Callable
from typing import assert_never

from redquake_core.history import NS_PER_MS
from redquake_core.steps import ClientCrash, Delay, DropReply, Fault, Partition, Pause, Reset
from redquake_worlds.cues import Cues
from redquake_worlds.sim.connection import Connection
from redquake_worlds.sim.loop import HostLoop
from redquake_worlds.sim.network import Cut, Network
from redquake_worlds.sim.scheduler import Scheduler
from redquake_worlds.world import Observer, Strike


class Nemesis:
    def __init__(
        self, loop: HostLoop, scheduler: Scheduler, network: Network, observer: Observer
    ) -> None:
        self._loop = loop
        self._scheduler = scheduler
        self._network = network
        self._observer = observer
        self._cues = Cues()
        self._silenced: list[Connection] = []
        self._last_end_ns = 0

    def inject(self, fault: Fault) -> None:
        if fault.cue is None:
            self._strike(Strike(fault, fault.host), None)
        else:
            self._cues.add(fault, fault.cue)

    async def heal(self) -> None:
        self._cues.clear()
        for connection in self._network.connections():
            connection.replies.forget_delays()
        await self._sleep_past(self._last_end_ns)
        pipes = [
            pipe for each in self._network.connections() for pipe in (each.requests, each.replies)
        ]
        await self._sleep_past(max((pipe.last_arrival_ns for pipe in pipes), default=0))
        for connection in self._silenced:
            connection.reset()

    def tap(self, connection: Connection, command: str, data: bytes) -> None:
        """Send a command on its way, between the faults that were waiting for it."""
        sender = connection.client.loop
        afterwards = []
        for fault in self._cues.due(command, sender.name, connection.server.loop.name):
            strike = Strike(fault, fault.host, command, sender.name)
            if isinstance(fault, DropReply) or (fault.cue and fault.cue.when == "after"):
                afterwards.append(strike)
            else:
                self._strike(strike, connection)
        sender.when_awake(self._send, connection, command, data, afterwards)

    def _send(
        self, connection: Connection, command: str, data: bytes, afterwards: list[Strike]
    ) -> None:
        if not connection.was_reset:
            self._observer.command_sent(connection.client.loop.name, command)
            connection.requests.send(data)
            for strike in afterwards:
                self._strike(strike, connection)

    def _strike(self, strike: Strike, connection: Connection | None) -> None:
        """`connection` is the one that carried the cue."""
        host = self._network.hosts[strike.host]
        if not host.alive:
            return
        match fault := strike.fault:
            case Pause():
                host.pause()
                self._last_for(fault.duration_ms, strike, host.resume)
            case Partition():
                cut = _cut_for(fault, host.name)
                self._network.cut(cut)
                self._last_for(fault.duration_ms, strike, lambda: self._network.mend(cut))
            case ClientCrash():
                self._crash(strike, host)
            case Reset():
                self._reset(strike, [connection] if connection else self._connections_of(host))
            case Delay():
                assert connection is not None
                pipe = connection.requests if fault.cue.when == "before" else connection.replies
                pipe.delay_next(
                    fault.duration_ms * NS_PER_MS,
                    fault.split_at,
                    on_delay=lambda: self._last_for(fault.duration_ms, strike, lambda: None),
                )
            case DropReply():
                assert connection is not None
                connection.requests.then(lambda: self._drop_reply(strike, fault, connection))
            case _:
                assert_never(fault)

    def _crash(self, strike: Strike, host: HostLoop) -> None:
        for connection in self._connections_of(host):
            for end in connection.ends_on(host):
                end.send_eof()  # the kernel outlives the process, and closes its sockets
        host.kill()
        self._observer.fault_began(strike)

    def _reset(self, strike: Strike, connections: list[Connection]) -> None:
        if any(not connection.ended for connection in connections):
            for connection in connections:
                connection.reset()
            self._observer.fault_began(strike)

    def _drop_reply(self, strike: Strike, fault: DropReply, connection: Connection) -> None:
        if fault.then == "reset":
            connection.reset()
        else:
            connection.silence()
            self._silenced.append(connection)
        self._observer.fault_began(strike)

    def _connections_of(self, host: HostLoop) -> list[Connection]:
        return [each for each in self._network.connections() if each.ends_on(host)]

    def _last_for(self, duration_ms: int, strike: Strike, undo: Callable[[], None]) -> None:
        def end() -> None:
            self._observer.fault_ended(strike)
            undo()

        end_ns = self._scheduler.now_ns + duration_ms * NS_PER_MS
        self._last_end_ns = max(self._last_end_ns, end_ns)
        self._loop.call_at_ns(end_ns, end)
        self._observer.fault_began(strike)

    async def _sleep_past(self, time_ns: int) -> None:
        await asyncio.sleep((max(time_ns - self._scheduler.now_ns, 0) + NS_PER_MS) / 1e9)


def _cut_for(fault: Partition, host: str) -> Cut:
    def cut(sender: str, receiver: str) -> bool:
        if sender == host and fault.direction != "inbound":
            return not fault.peers or receiver in fault.peers
        if receiver == host and fault.direction != "outbound":
            return not fault.peers or sender in fault.peers
        return False

    return cut
