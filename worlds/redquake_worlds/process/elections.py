"""Detects elections from the leaders that real nodes report."""

import asyncio
from collections.abc import Callable

from redquake_worlds.net.roles import Roles
from redquake_worlds.process.programs import Claim
from redquake_worlds.systems import System

_SPREADING_S = 0.3


class Elections:
    """A story goes on the moment that it hears of one, and its clients may ask any sentinel.

    So news waits until all sentinels have it, or for as long as those in reach would take.
    """

    def __init__(self, system: System, roles: Roles, on_news: Callable[[str], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._sentinels = system.running("sentinel")
        self._roles = roles
        self._on_news = on_news
        self._claims: dict[str, Claim] = {}
        candidates = (node for role in system.elected_roles for node in role.candidates)
        self.reporters = frozenset(self._sentinels or candidates)  # the nodes worth asking

    def hear(self, reporter: str, claim: Claim) -> None:
        if self._claims.get(reporter) != claim:
            self._claims[reporter] = claim
            agreed = all(self._claims.get(each) == claim for each in self._sentinels)
            self._loop.call_later(0 if agreed else _SPREADING_S, self._announce, claim)

    def _announce(self, claim: Claim) -> None:
        if self._roles.notice(*claim):
            self._on_news(claim[1])
