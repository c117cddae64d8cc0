"""The PROXY commands. Those that change anything run one at a time, and reply when done."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress

from redquake_core.errors import UsageError
from redquake_reference.address import format_address, parse_address
from redquake_reference.engine import errors
from redquake_reference.engine.arguments import integer
from redquake_reference.engine.table import NO_KEYS, NO_MULTI, Group, Table
from redquake_reference.proxy.errors import ShardError
from redquake_reference.proxy.functions import copy_libraries
from redquake_reference.proxy.move import clear_leftovers, move_slots
from redquake_reference.proxy.router import Router
from redquake_reference.proxy.settings import MAX_SHARDS, Placement, ShardSpec
from redquake_reference.proxy.shard import Shard
from redquake_reference.slots import SLOTS
from redquake_reference.wire import OK, Error, Reply, Status

ADMIN_COMMANDS: Table = {}

command = Group("proxy", NO_KEYS, ADMIN_COMMANDS)

_SINCE = "7.0.0"
_HELP = (
    b"PROXY SHARDS: the name, address and slots of each shard.",
    b"PROXY LOCATE <key>: the name of the key's shard.",
    b"PROXY ADD <name> <host> <port> [[<user>] <password>]: add a shard.",
    b"PROXY REMOVE <name>: remove a shard, after moving its slots to the others.",
    b"PROXY MOVE <first-slot> <last-slot> <name>: move slots, with their keys.",
    b"PROXY REBALANCE: give each shard as many slots as the next.",
)

_log = logging.getLogger(__name__)


class Admin:
    def __init__(self, router: Router) -> None:
        self._router = router
        self._turn = asyncio.Lock()
        self._is_untidy = asyncio.Event()

    async def keep_tidy(self) -> None:
        """Clears the leftovers of shards that were away when a move ended. It never returns."""
        while True:
            while self._router.layout.leftovers:
                async with self._turn:
                    await self._tidy(list(self._router.shards.values()))
                await asyncio.sleep(self._router.settings.timeout_ms / 1000)
            self._is_untidy.clear()
            await self._is_untidy.wait()

    @command("PROXY HELP", 2, NO_MULTI, since=_SINCE)
    async def help(self) -> Reply:
        return [Status(line) for line in _HELP]

    @command("PROXY SHARDS", 2, NO_MULTI, since=_SINCE)
    async def shards(self) -> Reply:
        layout = self._router.layout
        return [
            [
                name.encode(),
                format_address(spec.address).encode(),
                [list(each) for each in layout.slots.ranges(name)] if self._has_slots else [],
            ]
            for name, spec in layout.shards.items()
        ]

    @command("PROXY LOCATE", 3, NO_MULTI, since=_SINCE)
    async def locate(self, key: bytes) -> Reply:
        if self._router.settings.placement == Placement.RANDOM:
            raise Error("ERR under random placement a key is on every shard")
        return self._router.locate(key).name.encode()

    @command("PROXY ADD", -5, NO_MULTI, since=_SINCE)
    async def add(self, name: bytes, host: bytes, port: bytes, *login: bytes) -> Reply:
        if len(login) > 2:
            raise Error(errors.SYNTAX)
        try:
            address = parse_address(host.decode("latin-1"), port.decode("latin-1"))
            spec = ShardSpec(name.decode("latin-1"), address, *(b"", b"", *login)[-2:])
        except (ValueError, UsageError) as error:
            raise Error(f"ERR {error}") from None
        async with self._turn, self._router.libraries_turn:
            self._check_is_new(spec)
            shard = self._router.new_shard(spec)
            try:
                await self._check_is_another_server(shard)
                await copy_libraries(self._router.live, shard)
            except Error:
                shard.close()
                raise
            self._router.add(shard)
        return OK

    @command("PROXY REMOVE", 3, NO_MULTI, since=_SINCE)
    async def remove(self, name: bytes) -> Reply:
        router = self._router
        async with self._turn:
            shard = self._named(name)
            others = [each for each in router.shards if each != shard.name]
            if not others:
                raise Error("ERR the last shard cannot be removed")
            if shard.name in router.settings.prefixes.values():
                raise Error(f"ERR a prefix goes to shard {shard.name}")
            if self._has_slots:
                await self._carry_out(router.layout.slots.plan(others, givers=[shard.name]))
            router.remove(shard)
        return OK

    @command("PROXY MOVE", 5, NO_MULTI, since=_SINCE)
    async def move(self, first_word: bytes, last_word: bytes, name: bytes) -> Reply:
        self._need_slots()
        bad_range = f"ERR slots go from 0 to {SLOTS - 1}, and the lower comes first"
        first, last = integer(first_word, error=bad_range), integer(last_word, error=bad_range)
        if not 0 <= first <= last < SLOTS:
            raise Error(bad_range)
        async with self._turn:
            await self._carry_out([(self._named(name).name, range(first, last + 1))])
        return OK

    @command("PROXY REBALANCE", 2, NO_MULTI, since=_SINCE)
    async def rebalance(self) -> Reply:
        self._need_slots()
        async with self._turn:
            names = list(self._router.shards)
            await self._carry_out(self._router.layout.slots.plan(names, givers=names))
        return OK

    @property
    def _has_slots(self) -> bool:
        return self._router.settings.placement == Placement.SLOTS

    def _need_slots(self) -> None:
        if not self._has_slots:
            raise Error(f"ERR {self._router.settings.placement} placement has no slots to move")

    def _named(self, name: bytes) -> Shard:
        if shard := self._router.shards.get(name.decode("latin-1")):
            return shard
        raise Error(f"ERR no shard is called '{errors.text(name)}'")

    def _check_is_new(self, spec: ShardSpec) -> None:
        known = self._router.layout.shards
        if len(known) == MAX_SHARDS:
            raise Error(f"ERR a proxy has at most {MAX_SHARDS} shards")
        for other in known.values():
            if spec.name == other.name or spec.address == other.address:
                raise Error(f"ERR shard {other.name} is already at {format_address(other.address)}")

    async def _check_is_another_server(self, shard: Shard) -> None:
        """One server may have many addresses. A shard that is away is not held against it."""
        run_id = await shard.run_id()
        known = list(self._router.shards.values())
        run_ids = await asyncio.gather(*(each.run_id() for each in known), return_exceptions=True)
        if run_id is not None and run_id in run_ids:
            raise Error(f"ERR that server is already shard {known[run_ids.index(run_id)].name}")

    async def _carry_out(self, plan: Iterable[tuple[str, Iterable[int]]]) -> None:
        if not self._router.settings.may_move_keys:
            raise Error(
                "ERR start the proxy with --dir, or a restart would lose the keys that move"
            )
        shards, owners = self._router.shards, self._router.layout.slots.owners
        for target, slots in plan:
            by_source: dict[str, set[int]] = {}
            for slot in slots:
                by_source.setdefault(owners[slot], set()).add(slot)
            by_source.pop(target, None)
            for source, owned in by_source.items():
                await self._move(owned, shards[source], shards[target])

    async def _move(self, slots: set[int], source: Shard, target: Shard) -> None:
        try:
            await move_slots(self._router, slots, source, target)
        except Error as error:
            cause = error.cause if isinstance(error, ShardError) else error.message
            raise Error(
                f"ERR slots stay on {source.name} and did not move to {target.name}: "
                + cause.removeprefix("ERR ")
            ) from None
        else:
            _log.info("Moved %d slots from %s to %s.", len(slots), source.name, target.name)
            await self._tidy([source])
        finally:
            self._is_untidy.set()

    async def _tidy(self, shards: Iterable[Shard]) -> None:
        for shard in shards:
            with suppress(Error):
                await clear_leftovers(self._router, shard)
