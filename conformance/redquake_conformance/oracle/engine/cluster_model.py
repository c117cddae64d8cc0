"""The model of a cluster: an engine for each primary, and no bus between them.

A client is connected to one node at a time, and keeps its idle connections to the others.
"""

from collections.abc import Sequence
from typing import NamedTuple

from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.replies import plain
from redquake_conformance.story.steps import keys_of
from redquake_conformance.target.numbering import Numbering, numbered
from redquake_reference.engine import Client, Engine
from redquake_reference.engine.cluster_engine import ClusterEngine
from redquake_reference.engine.config import Config
from redquake_reference.engine.profiles import Profile
from redquake_reference.engine.routing import Owner, Request, Routing
from redquake_reference.engine.table import resolve
from redquake_reference.redirects import redirect_in
from redquake_reference.slots import SLOTS
from redquake_reference.wire import Error, Plain

_MOST_REDIRECTS = 3  # at some stages of a move, two nodes send a client to each other


class Place(NamedTuple):
    node: int
    asking: bool = False


class ClusterModel(Model):
    def __init__(self, numbering: Numbering, profile: Profile) -> None:
        self.numbering = numbering
        self.owners = [Owner(numbered(node)) for node in range(len(numbering.primaries))]
        self._node_of: dict[int, int] = {}
        self._idle: dict[tuple[int, int], Client] = {}
        super().__init__(0, profile)

    def _make_engines(self, config: Config) -> Sequence[Engine]:
        owner_of = dict(zip(self.numbering.primaries, self.owners, strict=True))
        slots: list[Owner | None] = [None] * SLOTS
        for first, last, primary in self.numbering.layout.ranges:
            slots[first : last + 1] = [owner_of[primary]] * (last + 1 - first)
        self.nodes = [
            ClusterEngine(Routing(owner, slots.copy()), self._follower, config)
            for owner in self.owners
        ]
        return self.nodes

    def node_of(self, number: int) -> int:
        return self._node_of.get(number, 0)

    def engine_of(self, number: int) -> Engine:
        return self.nodes[self.node_of(number)]

    def switch(self, number: int, node: int) -> None:
        if client := self.clients.pop(number, None):
            self._idle[number, self.node_of(number)] = client
        self._node_of[number] = node
        if client := self._idle.pop((number, node), None):
            self.clients[number] = client

    def place_of(self, keys: Sequence[bytes], *, are_channels: bool = False) -> Place:
        """Where a client that follows redirects ends up."""
        place = Place(0)
        for _ in range(_MOST_REDIRECTS):
            request = Request(keys, asking=place.asking, names_channels=are_channels)
            if (redirect := redirect_in(self._refusal(place.node, request))) is None:
                break
            place = Place(redirect.endpoint[1], redirect.code == "ASK")
        return place

    def refusals_of(self, number: int, keys: Sequence[bytes]) -> list[Error | None]:
        """What this client's node says to these keys, without ASKING and with it."""
        requests = (Request(keys, asking=asking) for asking in (False, True))
        return [self._refusal(self.node_of(number), request) for request in requests]

    def _refusal(self, node: int, request: Request) -> Error | None:
        engine = self.nodes[node]
        return engine.routing.refusal(request, engine.databases[0].values.__contains__)

    def _holder_of(self, key: bytes) -> Engine:
        return self.nodes[self.place_of([key]).node]

    def peek(self, database: int, *command: bytes) -> Plain:
        """It is never redirected."""
        engine = next(map(self._holder_of, keys_of(command)), self.engine)
        engine.now_ms = self.engine.now_ms
        self._follower.follow(None)
        peeker = Client(0, engine.databases[database], lambda reply: None)
        return plain(engine.run_nested(peeker, resolve(command), command))
