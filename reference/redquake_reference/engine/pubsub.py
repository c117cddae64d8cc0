"""Who subscribes to what."""

from collections import defaultdict
from enum import Enum

from redquake_reference.engine.client import Client, Listeners


class Kind(Enum):
    """The value starts the names of this kind's commands and messages."""

    CHANNEL = b""
    PATTERN = b"p"
    SHARD = b"s"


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
