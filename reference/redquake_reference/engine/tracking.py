"""Client-side caching: tells clients when keys that they may have cached change."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from redquake_reference.engine.client import Client
from redquake_reference.engine.quirks.events import EventQuirk
from redquake_reference.engine.routed_keys import routed_keys
from redquake_reference.engine.table import Flag
from redquake_reference.wire import Push

if TYPE_CHECKING:
    from redquake_reference.engine.context import Context
    from redquake_reference.engine.engine import Engine

BCAST, OPTIN, OPTOUT, NOLOOP = b"BCAST", b"OPTIN", b"OPTOUT", b"NOLOOP"

CHANNEL = b"__redis__:invalidate"


@dataclass(slots=True)
class Tracking:
    """One client's choices."""

    modes: set[bytes] = field(default_factory=set)
    prefixes: list[bytes] = field(default_factory=list)
    redirect_id: int = 0
    redirect_broken: bool = False
    excepts_next: bool = False  # CLIENT CACHING was the last command


class Tracker:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._readers: OrderedDict[bytes, dict[int, None]] = OrderedDict()
        self.broadcast_to: dict[Client, Sequence[bytes]] = {}
        self._broadcasts: dict[bytes, Client | None] = {}  # each key with its last writer
        self._declared_keys: Sequence[bytes] = ()  # of the script that runs

    @property
    def readers(self) -> frozenset[tuple[bytes, int]]:
        """Each key that is tracked, with the id of each client that has read it."""
        return frozenset((key, each) for key, ids in self._readers.items() for each in ids)

    def begin_command(self, ctx: Context) -> None:
        if ctx.command.group == "scripting":
            self._declared_keys = ctx.command.keys(ctx.arguments)

    def end_command(self, ctx: Context) -> None:
        client, command = ctx.client.caller or ctx.client, ctx.command
        tracking = client.tracking
        if tracking is None or BCAST in tracking.modes:
            return
        if Flag.READ not in command.flags or command.group == "scripting":
            return
        if tracking.excepts_next == (OPTIN in tracking.modes):
            is_declared = ctx.client.caller and not ctx.has(EventQuirk.SCRIPTS_TRACK_WHAT_THEY_READ)
            for key in self._declared_keys if is_declared else routed_keys(command, ctx.arguments):
                self._readers.setdefault(key, {})[client.id] = None
        self.keep_limit()

    def keep_limit(self) -> None:
        while 0 < self._engine.config.most_tracked_keys < len(self._readers):
            self._tell_readers(next(iter(self._readers)), writer=None)

    def stats(self) -> dict[str, int]:
        prefixes = {prefix for each in self.broadcast_to.values() for prefix in each}
        return {
            "tracking_total_keys": len(self._readers),
            "tracking_total_items": sum(map(len, self._readers.values())),
            "tracking_total_prefixes": len(prefixes),
        }

    def invalidate(self, key: bytes) -> None:
        writer = self._engine.current_client
        self._tell_readers(key, writer)
        if self.broadcast_to:
            self._broadcasts[key] = writer

    def invalidate_all(self) -> None:
        self._readers.clear()
        for client in list(self._engine.clients.values()):
            self._send(client, None)

    def send_broadcasts(self) -> None:
        broadcasts, self._broadcasts = self._broadcasts, {}
        for client, prefixes in list(self.broadcast_to.items()) if broadcasts else ():
            wanted = sorted(key for key, by in broadcasts.items() if _wants_news(client, by))
            for prefix in prefixes:
                if keys := [key for key in wanted if key.startswith(prefix)]:
                    self._send(client, keys)

    def _tell_readers(self, key: bytes, writer: Client | None) -> None:
        for client_id in self._readers.pop(key, ()):
            client = self._engine.clients.get(client_id)
            if client and client not in self.broadcast_to and _wants_news(client, writer):
                self._send(client, [key])

    def _send(self, client: Client, keys: list[bytes] | None) -> None:
        tracking = client.tracking
        if tracking is None:
            return
        receiver = self._engine.clients.get(tracking.redirect_id or client.id)
        if receiver is None:
            tracking.redirect_broken = True
            if client.protocol == 3:
                client.deliver(Push([b"tracking-redir-broken", tracking.redirect_id]))
        elif receiver.protocol == 3:
            receiver.deliver(Push([b"invalidate", keys]))
        elif tracking.redirect_id and receiver.subscriptions:
            receiver.deliver(Push([b"message", CHANNEL, keys]))


def _wants_news(client: Client, writer: Client | None) -> bool:
    tracking = client.tracking
    return tracking is not None and not (client is writer and NOLOOP in tracking.modes)
