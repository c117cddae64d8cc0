"""Who subscribes to what, and how a message reaches them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from enum import Enum
from typing import TYPE_CHECKING

from redquake_reference.engine.client import Client, Listeners
from redquake_reference.engine.glob import matcher
from redquake_reference.wire import Loose, Push, Reply

if TYPE_CHECKING:
    from redquake_reference.engine.engine import Engine


class Kind(Enum):
    """The value starts the names of this kind's commands and messages."""

    CHANNEL = b""
    PATTERN = b"p"
    SHARD = b"s"

    __hash__ = object.__hash__  # Enum's own is in Python


class Subscribers(defaultdict[Kind, Listeners]):
    def __init__(self) -> None:
        super().__init__(Listeners)

    def add(self, kind: Kind, name: bytes, client: Client) -> None:
        self[kind].add(name, client)
        client.subscriptions.setdefault(kind, {})[name] = None

    def remove(self, kind: Kind, name: bytes, client: Client) -> None:
        self[kind].remove(name, client)
        if names := client.subscriptions.get(kind):
            names.pop(name, None)
            if not names:
                del client.subscriptions[kind]

    def remove_client(self, client: Client) -> None:
        for kind, names in client.subscriptions.items():
            for name in names:
                self[kind].remove(name, client)
        client.subscriptions.clear()


def in_any_order(name: bytes, names: Collection[bytes]) -> Reply:
    return name if len(names) == 1 else Loose(name, lambda seen: seen in names)


def send_message(engine: Engine, kind: Kind, channel: bytes, text: bytes) -> int:
    message = Push([kind.value + b"message", channel, text])
    deliveries = [(client, message) for client in engine.subscribers[kind].get(channel, ())]
    if kind is Kind.CHANNEL:
        deliveries += _pattern_deliveries(engine, channel, text)
    for client, push in deliveries:
        client.deliver(push)
    return len(deliveries)


def matches(pattern: bytes, channel: bytes) -> bool:
    """Unlike in KEYS, not even `*` matches the empty name."""
    return bool(matcher(pattern)(channel)) if channel else not pattern


def _pattern_deliveries(
    engine: Engine, channel: bytes, text: bytes
) -> Iterator[tuple[Client, Push]]:
    patterns_of: dict[Client, list[bytes]] = {}
    for pattern, clients in engine.subscribers[Kind.PATTERN].items():
        if matches(pattern, channel):
            for client in clients:
                patterns_of.setdefault(client, []).append(pattern)
    for client, patterns in patterns_of.items():
        for pattern in patterns:
            yield client, Push([b"pmessage", in_any_order(pattern, patterns), channel, text])
