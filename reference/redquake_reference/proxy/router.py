"""From a key to its shard, as shards come, go and are ejected."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from random import Random

from redquake_reference.proxy.errors import CROSS_SHARD
from redquake_reference.proxy.gate import Gate
from redquake_reference.proxy.hashing import Modulo, Ring
from redquake_reference.proxy.layout import Layout
from redquake_reference.proxy.prefixes import Prefixes
from redquake_reference.proxy.settings import Placement, Settings, ShardSpec
from redquake_reference.proxy.shard import Shard
from redquake_reference.wire import Error

_log = logging.getLogger(__name__)


class Router:
    def __init__(
        self,
        layout: Layout,
        settings: Settings,
        random: Random,
        on_disk_failure: Callable[[OSError], None],
    ) -> None:
        self.layout = layout
        self.settings = settings
        self.random = random
        self.gate = Gate()
        self.libraries_turn = asyncio.Lock()  # so that every shard sees the same changes in order
        self.shards = {name: self.new_shard(spec) for name, spec in layout.shards.items()}
        self.ejected: dict[Shard, asyncio.TimerHandle] = {}
        self.observers: dict[Callable[[], None], None] = {}  # told when keys have changed places
        self._on_disk_failure = on_disk_failure
        if layout.is_resumed:
            for shard in self.shards.values():
                shard.suspect_strays()
        self._place()

    def new_shard(self, spec: ShardSpec) -> Shard:
        return Shard(spec, self.layout.id, self.random, self.settings.timeout_ms)

    def locate(self, key: bytes) -> Shard:
        return self.shards[self._name_of(key)]

    def locate_all(self, keys: Iterable[bytes]) -> Shard:
        shard, *others = set(map(self.locate, keys))
        if others:
            raise Error(CROSS_SHARD)
        return shard

    def serves(self, shard: Shard, key: bytes) -> bool:
        """Whether clients can reach this key of the shard's."""
        return self.settings.placement == Placement.RANDOM or self.locate(key) is shard

    def shuffled(self) -> list[Shard]:
        return self.random.sample(self.live, len(self.live))

    def add(self, shard: Shard) -> None:
        self.shards[shard.name], self.layout.shards[shard.name] = shard, shard.spec
        self._commit()

    def remove(self, shard: Shard) -> None:
        del self.shards[shard.name], self.layout.shards[shard.name]
        self.layout.leftovers.pop(shard.name, None)
        shard.close()
        self._commit()

    def hand_over(self, slots: set[int], source: Shard, target: Shard) -> None:
        """The one step at which a move takes effect."""
        self.layout.slots.assign(slots, target.name)
        del self.layout.leftovers[target.name]
        self.layout.leftovers.setdefault(source.name, set()).update(slots)
        self._commit()

    def keep(self) -> None:
        try:
            self.layout.keep()
        except OSError as error:
            self._on_disk_failure(error)
            raise Error("ERR the proxy cannot write to its folder") from error

    def note_failure(self, shard: Shard) -> None:
        shard.failures += 1
        has_failed = 0 < self.settings.eject_after <= shard.failures
        if has_failed and shard in self.live and len(self.live) > 1:
            _log.warning("Ejected shard %s for %d ms.", shard.name, self.settings.eject_ms)
            self.ejected[shard] = asyncio.get_running_loop().call_later(
                self.settings.eject_ms / 1000, self._take_back, shard
            )
            self._place_anew()

    def close(self) -> None:
        for timer in self.ejected.values():
            timer.cancel()
        for shard in self.shards.values():
            shard.close()

    def _take_back(self, shard: Shard) -> None:
        del self.ejected[shard]
        shard.failures = 0
        self._place_anew()

    def _commit(self) -> None:
        self._place_anew()
        self.keep()

    def _place_anew(self) -> None:
        self.layout.epoch += 1
        self._place()
        for observer in list(self.observers):
            observer()

    def _place(self) -> None:
        everyone = list(self.shards.values())
        self.live = [shard for shard in everyone if shard not in self.ejected] or everyone
        self._name_of = self._placement([shard.name for shard in self.live])

    def _placement(self, names: list[str]) -> Callable[[bytes], str]:
        signed = self.layout.hashes_signed_bytes
        match self.settings.placement:
            case Placement.SLOTS:
                return self.layout.slots
            case Placement.KETAMA:
                return Ring(names, signed)
            case Placement.MODULO:
                return Modulo(names, signed)
            case Placement.PREFIX:
                return Prefixes(self.settings.prefixes, names, signed)
            case Placement.RANDOM:
                return lambda key: self.random.choice(names)
