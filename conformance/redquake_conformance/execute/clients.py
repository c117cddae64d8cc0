"""A run's connections to the target: sends steps, and sorts replies from messages."""

from collections import defaultdict
from collections.abc import Sequence

from redquake_conformance.story.notices import is_notice
from redquake_conformance.story.steps import REPLICA, Step, Words
from redquake_conformance.target.numbering import Numbering
from redquake_conformance.target.target import Target
from redquake_reference.wire import Reply, encode_command
from redquake_reference.wire.inline import join_words
from redquake_worlds.external.address import Address
from redquake_worlds.external.connection import PATIENT_SECONDS, TargetConnection

_MESSAGE_KINDS = (b"message", b"pmessage", b"smessage")
_MAX_INLINE_BYTES = 4096


class Clients:
    def __init__(self, target: Target, timeout_s: float, home_key: bytes = b"") -> None:
        """On a cluster, they connect to the node that has `home_key`."""
        self._target = target
        self._home_key = home_key
        self.timeout_s = timeout_s
        self.open: dict[int, TargetConnection] = {}
        self.messages: defaultdict[int, list[Reply]] = defaultdict(list)
        self.notices: defaultdict[int, list[Reply]] = defaultdict(list)
        self.just_failed: dict[int, Words] = {}  # whose last reply was an error, and to what

    def __getitem__(self, client: int) -> TargetConnection:
        if client not in self.open:
            self.open[client] = TargetConnection(self._address_of(client), PATIENT_SECONDS)
            self.open[client].timeout_s = self.timeout_s
        return self.open[client]

    def _address_of(self, client: int) -> Address:
        return (self._target.replica if client == REPLICA else None) or self._target.address_for(
            self._home_key
        )

    def _receive(self, client: int, extra_s: float) -> Reply:
        while isinstance(reply := self[client].receive(extra_s), list) and is_notice(reply):
            self.notices[client].append(reply)
        return reply

    def await_notice(self, client: int, seconds: float) -> bool:
        """Whether anything came."""
        for reply in self[client].replies_within(seconds):
            (self.notices if is_notice(reply) else self.messages)[client].append(reply)
            return True
        return False

    def send(self, steps: Sequence[Step], commands: Sequence[Words]) -> None:
        """One write, split where the first step that asks for it says."""
        data, split_at = b"", 0
        for step, command in zip(steps, commands, strict=True):
            request = encode_command(command)
            if step.inline and len(request) < _MAX_INLINE_BYTES:
                request = f"{join_words(command)}\r\n".encode()
            if step.split_at and not split_at:
                split_at = len(data) + min(step.split_at, len(request) - 1)
            data += request
        if steps[0].client == REPLICA:
            self._target.wait_for_replica()
        self[steps[0].client].send(data, split_at)

    def reply(self, client: int, extra_s: float = 0.0) -> Reply:
        """The next reply that is not a message."""
        while isinstance(reply := self._receive(client, extra_s), list) and is_message(reply):
            self.messages[client].append(reply)
        return reply

    def deliveries(self, client: int, count: int, extra_s: float = 0.0) -> list[Reply]:
        """What came unasked: at least `count` messages, or the reply that ends a wait."""
        arrived = self.messages.pop(client, [])
        while len(arrived) < count:
            arrived.append(self._receive(client, extra_s))
        return arrived

    def close(self, client: int) -> None:
        self.messages.pop(client, None)
        if connection := self.open.pop(client, None):
            connection.close()

    def close_all(self) -> None:
        for client in list(self.open):
            self.close(client)


class ClusterClients(Clients):
    """Each client talks to one node at a time, and keeps its idle connections to the others."""

    def __init__(self, target: Target, timeout_s: float, numbering: Numbering) -> None:
        super().__init__(target, timeout_s)
        self._numbering = numbering
        self._node_of: defaultdict[int, int] = defaultdict(int)
        self._idle: dict[tuple[int, int], TargetConnection] = {}

    def switch(self, client: int, node: int) -> None:
        if connection := self.open.pop(client, None):
            self._idle[client, self._node_of[client]] = connection
        self._node_of[client] = node
        self.just_failed.pop(client, None)
        if connection := self._idle.pop((client, node), None):
            self.open[client] = connection

    def _address_of(self, client: int) -> Address:
        return self._numbering.address_of(self._node_of[client])

    def _receive(self, client: int, extra_s: float) -> Reply:
        return self._numbering.as_numbered(super()._receive(client, extra_s))

    def close_all(self) -> None:
        super().close_all()
        while self._idle:
            self._idle.popitem()[1].close()


def is_message(reply: Reply) -> bool:
    return isinstance(reply, list) and len(reply) > 1 and reply[0] in _MESSAGE_KINDS
