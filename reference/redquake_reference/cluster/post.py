"""A node's end of the bus: it signs what goes out, and keeps a line to each member."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from redquake_reference.cluster.bus import Caller, Line
from redquake_reference.cluster.member import Member
from redquake_reference.cluster.messages import Card, Contact, Letter, Message
from redquake_reference.engine.config import Config

if TYPE_CHECKING:
    from redquake_reference.cluster.node import ClusterNode


def contact_of(member: Member) -> Contact:
    return Contact(member.id, *member.address, member.bus_port)


class Post:
    def __init__(self, node: ClusterNode) -> None:
        self._node = node
        self._listener: asyncio.Server | None = None
        self._callers: dict[Caller, None] = {}
        self._lines: dict[Member, Line] = {}
        self._serial = 0
        self.sent: Counter[type[Message]] = Counter()
        self.received: Counter[type[Message]] = Counter()

    async def listen(self, address: str, port: int) -> None:
        self._listener = await asyncio.get_running_loop().create_server(
            lambda: Caller(self._callers, self._config, self._answer), address, port
        )

    def close(self) -> None:
        if self._listener is not None:
            self._listener.close()
        for caller in list(self._callers):
            caller.close()
        for line in self._lines.values():
            line.close()

    def is_linked(self, member: Member) -> bool:
        return member in self._lines and self._lines[member].is_open

    def hang_up(self, member: Member) -> None:
        if line := self._lines.pop(member, None):
            line.close()

    def send(self, member: Member, message: Message) -> None:
        if member.is_displaced or (letter := self._sign(message)) is None:
            return
        line = self._lines.get(member)
        if line is None or line.address != member.bus_address:
            self.hang_up(member)
            line = Line(member.bus_address, self._config, partial(self._take_answer, member))
            self._lines[member] = line
        line.send(letter)

    def broadcast(self, message: Message, members: Iterable[Member] | None = None) -> None:
        for member in list(self._node.table.others.values() if members is None else members):
            self.send(member, message)

    def _config(self) -> Config:
        return self._node.engine.config

    def _sign(self, message: Message) -> Letter | None:
        """Nothing leaves that a crash could make this node forget, least of all a vote."""
        node, table = self._node, self._node.table
        if not node.store_table():
            return None
        self._serial += 1
        self.sent[type(message)] += 1
        head = table.head_of(table.me)
        card = Card(
            contact_of(table.me),
            node.engine.run_id,
            self._serial,
            table.me.primary_id,
            table.current_epoch,
            head.config_epoch,
            head.slots.spans,
            node.engine.offset,
        )
        return card, message

    def _answer(self, letter: Letter, caller: Caller) -> Letter | None:
        card, message = letter
        self.received[type(message)] += 1
        self._node.gossip.notice_caller(card, message, caller)
        answer = self._node.receive(card, message)
        return None if answer is None else self._sign(answer)

    def _take_answer(self, asked: Member, letter: Letter) -> None:
        card, message = letter
        self.received[type(message)] += 1
        self._node.gossip.notice_answer(card, asked)
        self._node.receive(card, message)
