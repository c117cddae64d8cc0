"""A connection to a whole cluster, which sends each request to the node that has its slot.

It follows MOVED and ASK. That is no retry, as a node that redirects a request has not run it.
"""

from collections.abc import Mapping, Sequence

from redquake_chaos.actors.client import (
    CommandError,
    Connection,
    ErrorReply,
    Session,
    Traffic,
    Word,
    as_bytes,
    executed,
)
from redquake_reference.engine import find_command
from redquake_reference.redirects import redirect_in
from redquake_reference.slots import key_slot
from redquake_reference.wire import Error, Reply
from redquake_worlds.systems import System
from redquake_worlds.systems.sharded import first_slots
from redquake_worlds.world import Address

_MAX_REDIRECTS = 5
_REDIRECTS = ("MOVED", "ASK")
_ELSEWHERE = (*_REDIRECTS, "CLUSTERDOWN")

_Commands = Sequence[Sequence[Word]]


class ClusterConnection(Connection):
    """It knows where slots lay at the start, and learns of each move by being redirected."""

    def __init__(
        self, system: System, addresses: Mapping[str, Address], timeout_ms: int, traffic: Traffic
    ) -> None:
        self._members = [addresses[node] for shard in system.first_shards for node in shard.nodes]
        super().__init__(self._members[0], timeout_ms, traffic)
        self._nodes = {each: Connection(each, timeout_ms, traffic) for each in addresses.values()}
        self._first_owners = {
            slots: addresses[shard.nodes[0]] for shard, slots in first_slots(system).items()
        }
        self._owners: dict[int, Address] = {}
        self._latest_slot = 0

    async def call(self, *words: Word) -> Reply:
        return await self._route([words])

    async def transaction(self, *commands: Sequence[Word]) -> list[Reply] | None:
        return executed(await self._route([["MULTI"], *commands, ["EXEC"]]))

    async def session(self) -> Session:
        """To the node that has the slot of the latest request. It follows no redirect."""
        return await self._nodes[self._owner(self._latest_slot)].session()

    async def _route(self, commands: _Commands) -> Reply:
        """The reply to the last of the commands."""
        self._latest_slot = slot = self._slot_of(commands)
        address, asking = self._owner(slot), False
        redirects = 0
        while True:
            replies = await self._request(slot, address, [["ASKING"]] * asking + list(commands))
            if not isinstance(replies[-1], Error):
                return replies[-1]
            errors = (reply for reply in replies if isinstance(reply, Error))
            # EXECABORT only follows from what a command was told as it was queued.
            error = next((each for each in errors if each.code in _ELSEWHERE), replies[-1])
            if error.code not in _REDIRECTS or redirects == _MAX_REDIRECTS:
                if error.code == "CLUSTERDOWN":
                    self._look_elsewhere(slot, address)
                raise ErrorReply(commands[-1][0], error.message)
            redirects += 1
            self._traffic.requests -= 1  # it changed nothing
            address, asking = self._named_in(error), error.code == "ASK"
            if not asking:
                self._owners[slot] = address

    async def _request(self, slot: int, address: Address, commands: _Commands) -> list[Reply]:
        try:
            return await (await self._nodes[address].session()).request(*commands)
        except CommandError:
            self._look_elsewhere(slot, address)
            raise

    def _slot_of(self, commands: _Commands) -> int:
        """Commands without a key go where the last ones went."""
        for command in commands:
            words = list(map(as_bytes, command))
            if (known := find_command(words)) and (keys := known.keys(words)):
                return key_slot(keys[0])
        return self._latest_slot

    def _owner(self, slot: int) -> Address:
        if slot not in self._owners:
            self._owners[slot] = next(at for of, at in self._first_owners.items() if slot in of)
        return self._owners[slot]

    def _look_elsewhere(self, slot: int, failed: Address) -> None:
        """The next request asks another node, which may know of a failover."""
        position = self._members.index(failed) if failed in self._members else -1
        self._owners[slot] = self._members[(position + 1) % len(self._members)]

    def _named_in(self, error: Error) -> Address:
        redirect = redirect_in(error)
        if redirect is None or redirect.endpoint not in self._nodes:
            raise CommandError(f"redirected to no node of the system: {error.message}")
        return redirect.endpoint
