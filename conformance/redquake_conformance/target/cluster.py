"""A cluster as a target: its layout, and the housekeeping that no story shows."""

import math
import re
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from redquake_conformance.replies import plain
from redquake_conformance.story.steps import ASKING, keys_of
from redquake_conformance.target.layout import Layout, Primary, open_slots
from redquake_reference.address import Address as Endpoint
from redquake_reference.address import format_address
from redquake_reference.redirects import redirect_in
from redquake_reference.slots import key_slot
from redquake_reference.wire import Error, Reply
from redquake_worlds.external.address import Address
from redquake_worlds.external.connection import Breakage, Broken, Spare, Unreachable
from redquake_worlds.resharding.migrations import (
    DIALECTS,
    Dialect,
    Migration,
    is_known,
    migrations_in,
)

GOSSIP_SECONDS = 10.0
_FOLLOW_SECONDS = 5.0
_UNSETTLED_SECONDS = 5.0  # after somebody else's move, until every node has heard of it
_CLAIMS = 3  # of a slot that is handed back; a claim is lost if its epoch is not the newest
_CURRENT_EPOCH = re.compile(rb"cluster_current_epoch:(\d+)")


class Cluster:
    def __init__(self, entry: Address) -> None:
        """Raises Unreachable if the node does not tell who has the slots."""
        self._entry = entry
        self._spares: dict[Endpoint | str, Spare] = {}
        self._origins: dict[int, Primary] = {}  # of the slots that we have touched
        self._unsettled_until_s = -math.inf
        self.ids: dict[Endpoint, bytes] = {}  # a node may be known by several addresses
        layout = self._view_at(entry.endpoint)
        if layout is None or not layout.primaries:
            self.close()
            fault = "has no slots assigned" if layout else "does not answer CLUSTER SLOTS"
            raise Unreachable(f"it is a node of a cluster that {fault}")
        self.layout: Layout = layout

    def check_is_up(self) -> None:
        """Raises Unreachable, and names the primary at fault."""
        for _, endpoint in self.layout.primaries:
            try:
                [info] = self._call_all(endpoint, (b"CLUSTER", b"INFO"))
            except (Broken, Unreachable) as error:
                raise Unreachable(f"its primary at {format_address(endpoint)}: {error}") from None
            if isinstance(info, bytes) and b"cluster_state:fail" in info:
                raise Unreachable("its cluster is down")
            self._view_at(endpoint)

    def address_of(self, endpoint: Endpoint | str) -> Address:
        """Every node takes the user, password and certificates of the one that we were given."""
        return replace(self._entry, endpoint=endpoint)

    def endpoint_for(self, key: bytes) -> Endpoint:
        return (self.layout.owner(key_slot(key)) or self.layout.primaries[0]).endpoint

    def serve(self, command: Sequence[bytes]) -> Reply | Breakage:
        """The reply of the node that has the command's key, wherever that has gone."""
        key = keys_of(command)[0]
        endpoint, asking = self.endpoint_for(key), False
        reply: Reply | Breakage = Breakage.SILENT
        for _ in _tries_within(_FOLLOW_SECONDS if self.layout.owner(key_slot(key)) else 0):
            reply = self._ask(endpoint, *[ASKING] * asking, command)
            if redirect := redirect_in(reply):
                host, port = redirect.endpoint
                endpoint, asking = (host or endpoint[0], port), redirect.code == "ASK"
            elif not (isinstance(reply, Error) and reply.code in ("TRYAGAIN", "CLUSTERDOWN")):
                break
        return reply

    def tell_all(self, *command: bytes) -> None:
        for primary in self.layout.primaries:
            self._ask(primary.endpoint, command)

    def _ask(self, endpoint: Endpoint | str, *commands: Sequence[bytes]) -> Reply | Breakage:
        try:
            return self._call_all(endpoint, *commands)[-1]
        except Broken as broken:
            return broken.how
        except Unreachable:
            return Breakage.CLOSED

    def _call_all(self, endpoint: Endpoint | str, *commands: Sequence[bytes]) -> list[Reply]:
        spare = self._spares.setdefault(endpoint, Spare())
        return spare.call_all(self.address_of(endpoint), commands)

    def _view_at(self, endpoint: Endpoint | str) -> Layout | None:
        reply = self._ask(endpoint, (b"CLUSTER", b"SLOTS"))
        own_host = "127.0.0.1" if isinstance(endpoint, str) else endpoint[0]
        view = Layout.parse(plain(reply), own_host) if isinstance(reply, list) else None
        self.ids.update((each.endpoint, each.id) for each in (view.primaries if view else ()))
        return view

    @cached_property
    def dialect(self) -> Dialect | None:
        """Of atomic slot migration, if every primary has that and lets us use it."""

        def has(endpoint: Endpoint, dialect: Dialect) -> bool:
            is_listed = is_known(self._ask(endpoint, dialect.probe))
            return is_listed and isinstance(self._ask(endpoint, dialect.status), list)

        endpoints = [each.endpoint for each in self.layout.primaries]
        return next((each for each in DIALECTS if all(has(at, each) for at in endpoints)), None)

    def migrations(self) -> list[Migration]:
        """As each primary tells of them, the finished ones too."""
        assert self.dialect is not None
        replies = (self._ask(each.endpoint, self.dialect.status) for each in self.layout.primaries)
        return [
            each
            for reply in replies
            if isinstance(reply, list)
            for each in migrations_in(plain(reply))
        ]

    def migrations_end(self, within_s: float) -> bool:
        return _until(lambda: not any(each.is_running for each in self.migrations()), within_s)

    def borrow(self, slot: int) -> None:
        """Call this before each step that moves `slot`."""
        if (owner := self.layout.owner(slot)) is not None:
            self._origins.setdefault(slot, owner)

    @property
    def has_borrowed(self) -> bool:
        return bool(self._origins)

    def give_back(self) -> None:
        """Close each slot that we have touched, and hand it to its first owner, without keys."""
        for slot, origin in list(self._origins.items()):
            setslot = (b"CLUSTER", b"SETSLOT", b"%d" % slot)
            if self.dialect:
                self.tell_all(*self.dialect.cancel)
            self.tell_all(b"FLUSHALL")
            self.tell_all(*setslot, b"STABLE")
            for _ in range(_CLAIMS):
                if self.agrees(slot, origin, 0):
                    break
                self.wait_for_one_epoch()  # Ctrl-C may have come just as another node took it
                other = next(each for each in self.layout.primaries if each != origin)
                # Only a node that was importing takes the new epoch that makes its claim win.
                claim = (*setslot, b"IMPORTING", other.id), (*setslot, b"NODE", origin.id)
                self._ask(origin.endpoint, *claim)
                self.tell_all(*setslot, b"NODE", origin.id)
                self.agrees(slot, origin, GOSSIP_SECONDS)
                self.wait_for_one_epoch()
            del self._origins[slot]

    def agrees(self, slot: int, owner: Primary, within_s: float) -> bool:
        """Whether every primary that answers comes to see `owner` as the slot's."""

        def lags(primary: Primary) -> bool:
            view = self._view_at(primary.endpoint)
            return view is not None and not _is_same(view.owner(slot), owner)

        return _until(lambda: not any(map(lags, self.layout.primaries)), within_s)

    def wait_for_one_epoch(self) -> None:
        """A node that takes a slot before it has heard the newest epoch loses it again."""

        def epoch_at(primary: Primary) -> bytes | None:
            info = self._ask(primary.endpoint, (b"CLUSTER", b"INFO"))
            found = _CURRENT_EPOCH.search(info) if isinstance(info, bytes) else None
            return found[1] if found else None

        _until(lambda: len(set(map(epoch_at, self.layout.primaries)) - {None}) <= 1, GOSSIP_SECONDS)

    def was_disturbed(self, slots: Collection[int], *, by_any_move: bool) -> bool:
        """Whether somebody else has moved one of `slots`, or is moving it. Learns the layout."""
        before = self.layout
        endpoints = [*(each.endpoint for each in before.primaries), self._entry.endpoint]
        views = [view for view in map(self._view_at, endpoints) if view and view.primaries]
        self.layout = next((view for view in views if view != before), before)
        opened: set[int] = set()
        for primary in self.layout.primaries:
            opened |= open_slots(self._ask(primary.endpoint, (b"CLUSTER", b"NODES")))
        if opened or _shape(self.layout) != _shape(before):
            self._unsettled_until_s = time.monotonic() + _UNSETTLED_SECONDS
        return (by_any_move and time.monotonic() < self._unsettled_until_s) or any(
            slot in opened or not _is_same(view.owner(slot), before.owner(slot))
            for slot in slots
            for view in views
        )

    def close(self) -> None:
        for spare in self._spares.values():
            spare.close()


def _is_same(one: Primary | None, other: Primary | None) -> bool:
    """Two nodes may know a third by different addresses."""
    return one == other or bool(one and other and one.id and one.id == other.id)


def _shape(layout: Layout) -> list[tuple[int, int, bytes]]:
    return [(first, last, owner.id) for first, last, owner in layout.ranges]


def _until(holds: Callable[[], bool], within_s: float) -> bool:
    return any(holds() for _ in _tries_within(within_s))


def _tries_within(seconds: float) -> Iterator[None]:
    """At least one, and then ever less often."""
    began_s = time.monotonic()
    yield
    while (waited_s := time.monotonic() - began_s) < seconds:
        time.sleep(min(waited_s / 4, 0.1))
        yield
