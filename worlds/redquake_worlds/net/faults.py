"""What each fault does, and when. They act on hosts and links, so they strike any client alike."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from dataclasses import replace as replace_field
from typing import Protocol, assert_never

from msgspec.structs import replace

from redquake_core.history import NS_PER_MS
from redquake_core.steps import (
    DISK_SYNC,
    EVERY_NODE,
    SHARED,
    ClientCrash,
    ClockJump,
    ConnectionFault,
    Crash,
    Delay,
    DropReply,
    Fault,
    GracefulStop,
    Partition,
    Pause,
    PowerLoss,
    Reset,
    Trigger,
    is_shared_call,
)
from redquake_worlds.net.connection import TcpConnection
from redquake_worlds.net.network import Cut, Network
from redquake_worlds.net.roles import Roles
from redquake_worlds.world import Observer, Strike

_Undo = Callable[[], None]


@dataclass
class _Waiting:
    fault: Fault
    step: int | None
    command: str | None
    peer: str | None
    skips_left: int

    def is_for(self, command: str, sender: str, receiver: str) -> bool:
        takes_no_link = command == DISK_SYNC or receiver == SHARED
        if self.command != command and (self.command is not None or takes_no_link):
            return False
        if takes_no_link and isinstance(self.fault, ConnectionFault):
            return False
        ends = (sender, receiver)
        return self.fault.host in ends and (self.peer is None or self.peer in ends)


class Triggers:
    """Faults that are waiting for their command."""

    def __init__(self) -> None:
        self._waiting: list[_Waiting] = []

    def add(self, fault: Fault, trigger: Trigger, step: int | None) -> None:
        command = trigger.command
        if command and not is_shared_call(command):
            command = command.upper()
        self._waiting.append(_Waiting(fault, step, command, trigger.peer, trigger.skip))

    def clear(self) -> None:
        self._waiting.clear()

    def due(self, command: str, sender: str, receiver: str) -> list[tuple[Fault, int | None]]:
        """Take the faults whose trigger this command is, each with its step."""
        if not self._waiting:
            return []
        for waiting in self._waiting:
            if waiting.is_for(command, sender, receiver):
                waiting.skips_left -= 1
        due = [(waiting.fault, waiting.step) for waiting in self._waiting if waiting.skips_left < 0]
        self._waiting = [waiting for waiting in self._waiting if waiting.skips_left >= 0]
        return due


class Machine(Protocol):
    """What faults can do to a node, simulated or real."""

    def start(self) -> None: ...

    def crash(self) -> None: ...

    def lose_power(self) -> None: ...

    def jump_clock(self, by_ms: int) -> None: ...


class Nemesis:
    def __init__(
        self, network: Network, machines: Mapping[str, Machine], roles: Roles, observer: Observer
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._scheduler = network.scheduler
        self._network = network
        self._machines = machines
        self._roles = roles
        self._observer = observer
        self._triggers = Triggers()
        self._silenced: list[TcpConnection] = []
        self._last_end_ns = 0
        self._set_back_ms = 0
        network.tap = self.tap
        network.before_shared_call = self._before_shared_call

    def inject(self, fault: Fault, step: int | None = None) -> None:
        fault = self._roles.resolve(fault)
        if any(host not in self._network.hosts for host in fault.hosts):
            return  # no node has had its role yet
        parts: list[Fault] = [fault]
        if isinstance(fault, ConnectionFault):
            parts = [replace(fault, host=host, also=()) for host in fault.hosts]
        for part in parts:
            if part.trigger is None:
                self._strike(Strike(part, step, self._roles.leaders), None)
            else:
                self._triggers.add(part, part.trigger, step)

    async def heal(self) -> None:
        self._triggers.clear()
        for connection in self._network.connections():
            connection.replies.forget_delays()
        # A clock that was set back stays so, and what it was timing takes that much longer.
        caught_up_ns = self._scheduler.now_ns + self._set_back_ms * NS_PER_MS
        await self._sleep_past(max(self._last_end_ns, caught_up_ns))
        pipes = [
            pipe for each in self._network.connections() for pipe in (each.requests, each.replies)
        ]
        await self._sleep_past(max((pipe.last_arrival_ns for pipe in pipes), default=0))
        for connection in self._silenced:
            connection.reset()

    def tap(self, connection: TcpConnection, command: str, data: bytes) -> None:
        """Send a command on its way, between the faults that were waiting for it."""
        sender, receiver = connection.hosts
        due = self._triggers.due(command, sender, receiver)
        if not due:
            self._send(connection, command, data, ())
            return
        afterwards = []
        for fault, step in due:
            strike = Strike(fault, step, self._roles.leaders, command, sender, receiver)
            if isinstance(fault, DropReply) or (fault.trigger and fault.trigger.when == "after"):
                afterwards.append(strike)
            else:
                self._strike(strike, connection)
        connection.client.loop.when_awake(self._send, connection, command, data, afterwards)

    def before_sync(self, node: str) -> None:
        self._observer.disk_synced(node)
        for fault, step in self._triggers.due(DISK_SYNC, node, node):
            self._strike(Strike(fault, step, self._roles.leaders, DISK_SYNC, node, node), None)

    def _before_shared_call(self, caller: str, command: str) -> Callable[[], None]:
        due = self._triggers.due(command, caller, SHARED)

        def strike(when: str) -> None:
            for fault, step in due:
                if fault.trigger and fault.trigger.when == when:
                    leaders = self._roles.leaders
                    self._strike(Strike(fault, step, leaders, command, caller, SHARED), None)

        strike("before")
        return lambda: strike("after")

    def _send(
        self, connection: TcpConnection, command: str, data: bytes, afterwards: Iterable[Strike]
    ) -> None:
        if not connection.was_reset:
            sender, receiver = connection.hosts
            self._observer.command_sent(sender, receiver, command, data)
            connection.requests.send(data)
            for strike in afterwards:
                self._strike(strike, connection)

    def _strike(self, strike: Strike, connection: TcpConnection | None) -> None:
        """`connection` is the one that carried the trigger."""
        hosts = [host for host in strike.fault.hosts if self._can_strike(strike.fault, host)]
        if not hosts:
            return
        fault = replace(strike.fault, host=hosts[0], also=tuple(hosts[1:]))
        strike = replace_field(strike, fault=fault)
        match fault:
            case Pause():
                self._last_for(fault.duration_ms, strike, *map(self._pause, hosts))
            case Crash():
                self._last_for(fault.duration_ms, strike, *map(self._crash, hosts))
            case PowerLoss():
                self._last_for(fault.duration_ms, strike, *map(self._cut_power, hosts))
            case Partition():
                self._last_for(
                    fault.duration_ms, strike, self._cut(_cut_for(fault, self._machines))
                )
            case ClockJump():
                for host in hosts:
                    self._machines[host].jump_clock(fault.by_ms)
                self._set_back_ms += max(0, -fault.by_ms)
                self._observer.fault_began(strike)
            case ClientCrash():
                for host in hosts:
                    self._network.end_process(self._network.hosts[host])
                self._observer.fault_began(strike)
            case GracefulStop():  # the observer supervises workers, and sends the signal
                self._observer.fault_began(strike)
            case Reset():
                self._reset(strike, connection)
            case Delay():
                assert connection is not None
                self._delay(strike, fault, connection)
            case DropReply():
                assert connection is not None
                connection.requests.then(lambda: self._drop_reply(strike, fault, connection))
            case _:
                assert_never(fault)

    def _can_strike(self, fault: Fault, host: str) -> bool:
        """A node that is down still has its links and its clock."""
        if host in self._machines and isinstance(fault, Partition | ClockJump):
            return True
        return self._network.hosts[host].alive

    def _pause(self, host: str) -> _Undo:
        loop = self._network.hosts[host]
        loop.pause()
        return loop.resume

    def _crash(self, node: str) -> _Undo:
        self._machines[node].crash()
        return self._machines[node].start

    def _cut_power(self, node: str) -> _Undo:
        self._machines[node].lose_power()
        mend = self._cut(lambda sender, receiver: receiver == node)

        def power_up() -> None:
            self._machines[node].start()
            mend()

        return power_up

    def _cut(self, cut: Cut) -> _Undo:
        self._network.cut(cut)
        return lambda: self._network.mend(cut)

    def _reset(self, strike: Strike, triggered: TcpConnection | None) -> None:
        of_host = (each for each in self._network.connections() if strike.fault.host in each.hosts)
        connections = [triggered] if triggered else list(of_host)
        if any(not connection.ended for connection in connections):
            for connection in connections:
                self._end_at_once(connection)
            self._observer.fault_began(strike)

    def _end_at_once(self, connection: TcpConnection) -> None:
        connection.reset()

    def _delay(self, strike: Strike, fault: Delay, connection: TcpConnection) -> None:
        pipe = connection.requests if fault.trigger.when == "before" else connection.replies
        pipe.delay_next(
            fault.duration_ms * NS_PER_MS,
            fault.split_at,
            on_delay=lambda: self._last_for(fault.duration_ms, strike),
        )

    def _drop_reply(self, strike: Strike, fault: DropReply, connection: TcpConnection) -> None:
        if fault.then == "reset":
            connection.reset()
        else:
            connection.silence()
            self._silenced.append(connection)
        self._observer.fault_began(strike)

    def _last_for(self, duration_ms: int, strike: Strike, *undoings: _Undo) -> None:
        def end() -> None:
            self._observer.fault_ended(strike)
            for undo in undoings:
                undo()

        self._last_end_ns = max(self._last_end_ns, self._scheduler.now_ns + duration_ms * NS_PER_MS)
        self._loop.call_later(duration_ms / 1000, end)
        self._observer.fault_began(strike)

    async def _sleep_past(self, time_ns: int) -> None:
        await asyncio.sleep((max(time_ns - self._scheduler.now_ns, 0) + NS_PER_MS) / 1e9)


def _cut_for(fault: Partition, nodes: Collection[str]) -> Cut:
    side = set(fault.hosts)
    peers = {*fault.peers, *(nodes if EVERY_NODE in fault.peers else ())}

    def cut(sender: str, receiver: str) -> bool:
        if (sender in side) == (receiver in side):
            return False
        peer, direction = (receiver, "outbound") if sender in side else (sender, "inbound")
        return fault.direction in ("both", direction) and (not peers or peer in peers)

    return cut
