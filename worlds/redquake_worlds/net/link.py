"""What lies between two hosts, in one direction."""

from collections import deque
from collections.abc import Callable
from random import Random

from redquake_worlds.net.loop import HostLoop
from redquake_worlds.net.scheduler import Scheduler


class Link:
    """Each has its own random stream, so that traffic on one never shifts another's timing."""

    def __init__(self, random: Random, latency_us: int, is_cut: Callable[[], bool]) -> None:
        self._random = random.random
        self._usual_ns = latency_us * 1000
        self._is_cut = is_cut
        self._held: list[tuple[HostLoop, Callable[[], None]]] = []
        self.cut = is_cut()

    def latency_ns(self) -> int:
        return int(self._usual_ns * (0.5 + self._random()))

    def hold(self, loop: HostLoop, retry: Callable[[], None]) -> None:
        self._held.append((loop, retry))

    def partitions_changed(self, now_ns: int) -> None:
        self.cut = self._is_cut()
        if not self.cut:
            for loop, retry in self._held:
                loop.call_at_ns(now_ns, retry)
            self._held.clear()


# Bytes, or something that happens at the receiver in their order, such as the end of the stream.
_Payload = list[bytes] | Callable[[], None]


class Pipe:
    """One direction of a connection. As in TCP, nothing is lost in the middle or reordered."""

    def __init__(
        self, link: Link, scheduler: Scheduler, receiver: HostLoop, receive: Callable[[bytes], None]
    ) -> None:
        self._link = link
        self._scheduler = scheduler
        self._receiver = receiver
        self._receive = receive
        self._in_flight: deque[tuple[int, _Payload]] = deque()
        self._last_sent_ns = -1
        self._reading = True
        self._open = True
        self._delays: list[tuple[int, int, Callable[[], None]]] = []
        self.last_arrival_ns = 0

    @property
    def is_severed(self) -> bool:
        return not self._open

    def send(self, data: bytes) -> None:
        if not self._open:
            return
        if self._delays:
            self._send_late(data)
            return
        if self._last_sent_ns == self._scheduler.now_ns and self._in_flight:
            packet = self._in_flight[-1][1]
            if isinstance(packet, list):  # what is written in one instant arrives in one read
                packet.append(data)
                return
        self._dispatch([data], self._link.latency_ns())

    def then(self, action: Callable[[], None]) -> None:
        """Run `action` on the receiver, straight after all that was sent so far has arrived."""
        if self._open:
            self._dispatch(action, 0 if self._in_flight else self._link.latency_ns())

    def delay_next(self, delay_ns: int, split_at: int, on_delay: Callable[[], None]) -> None:
        """Make the next write late, but for its first `split_at` bytes."""
        self._delays.append((delay_ns, split_at, on_delay))

    def forget_delays(self) -> None:
        self._delays.clear()

    def sever(self) -> None:
        self._open = False
        self._in_flight.clear()

    def redirect(self, receiver: HostLoop, receive: Callable[[bytes], None]) -> None:
        self._receiver, self._receive, self._reading = receiver, receive, True
        for arrival_ns, _ in self._in_flight:
            receiver.call_at_ns(arrival_ns, self._deliver)

    def set_reading(self, reading: bool) -> None:
        self._reading = reading
        if reading:
            self._receiver.call_soon(self._deliver)

    def _send_late(self, data: bytes) -> None:
        delay_ns, split_at, on_delay = self._delays.pop(0)
        split_at = min(split_at, len(data) - 1)
        latency_ns = self._link.latency_ns()
        if split_at:
            self._dispatch([data[:split_at]], latency_ns)
        self._dispatch([data[split_at:]], latency_ns + delay_ns)
        on_delay()

    def _dispatch(self, payload: _Payload, transit_ns: int) -> None:
        self._last_sent_ns = now_ns = self._scheduler.now_ns
        if (arrival_ns := now_ns + transit_ns) < self.last_arrival_ns:
            arrival_ns = self.last_arrival_ns
        self.last_arrival_ns = arrival_ns
        self._in_flight.append((arrival_ns, payload))
        self._receiver.call_at_ns(arrival_ns, self._deliver)

    def _deliver(self) -> None:
        in_flight, now_ns = self._in_flight, self._scheduler.now_ns
        while in_flight and self._reading and in_flight[0][0] <= now_ns:
            if self._link.cut:
                self._link.hold(self._receiver, self._deliver)
                return
            if not self._receiver.awake:  # what it just received set off a fault
                self._receiver.call_soon(self._deliver)
                return
            payload = in_flight.popleft()[1]
            if isinstance(payload, list):
                self._receive(b"".join(payload))
            else:
                payload()
