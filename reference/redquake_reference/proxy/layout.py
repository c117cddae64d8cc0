"""Which shards there are and what each owns, and the file that keeps that across restarts.

The file outranks the command line: --backend then only says where a known shard is now, and a new
one needs PROXY ADD. Another placement, other prefixes or another number of shards are refused.
"""

from collections.abc import Sequence

from msgspec import Struct, msgpack

from redquake_core.disk import Disk
from redquake_core.errors import UsageError
from redquake_reference.address import format_address
from redquake_reference.proxy.hashing import CHAR_IS_SIGNED
from redquake_reference.proxy.settings import MAX_SHARDS, Placement, Settings, ShardSpec
from redquake_reference.proxy.slot_table import Ranges, SlotTable, from_ranges, to_ranges
from redquake_reference.storage import Journal

LAYOUT_FILE = "proxy.redquake"


class _Record(Struct):
    id: str
    placement: Placement
    prefixes: dict[bytes, str]
    hashes_signed_bytes: bool
    first_names: list[str]
    shards: list[ShardSpec]
    slots: list[tuple[str, int]]
    leftovers: dict[str, Ranges]
    epoch: int


class Layout:
    """What is on the disk outranks `given`, which then only says where its shards are now."""

    def __init__(
        self, new_id: str, given: Sequence[ShardSpec], settings: Settings, disk: Disk | None
    ) -> None:
        _check(given)
        self._settings = settings
        self._given = {spec.name: spec for spec in given}
        self._first_names = list(self._given)
        self._journal = None if disk is None else Journal(disk, LAYOUT_FILE, version=1)
        self.id = new_id
        self.hashes_signed_bytes = CHAR_IS_SIGNED  # kept, as a folder may change machines
        self.shards = dict(self._given)
        self.slots = SlotTable.split(self._first_names)
        # Slots of which a shard may hold copies, made or left by a move, that it does not own.
        self.leftovers: dict[str, set[int]] = {}
        self.epoch = 0  # how often keys have changed places
        records = self._journal.read() if self._journal else []
        self.is_resumed = bool(records)
        if records:
            self._resume(msgpack.decode(records[0], type=_Record))
        for name in settings.prefixes.values():
            if name not in self.shards:
                known = ", ".join(self.shards)
                raise UsageError(f"a prefix goes to {name!r}, but the shards are {known}")

    def keep(self) -> None:
        """Durably. Raises OSError."""
        if self._journal is None:
            return
        shards = [
            ShardSpec(name, spec.address) if spec is self._given.get(name) else spec
            for name, spec in self.shards.items()
        ]
        record = _Record(
            self.id,
            self._settings.placement,
            dict(self._settings.prefixes),
            self.hashes_signed_bytes,
            self._first_names,
            shards,
            self.slots.runs(),
            {name: to_ranges(slots) for name, slots in self.leftovers.items()},
            self.epoch,
        )
        self._journal.replace([msgpack.encode(record)])

    def _resume(self, kept: _Record) -> None:
        if kept.placement != self._settings.placement:
            raise UsageError(
                f"the folder's keys have {kept.placement} placement, "
                f"and {self._settings.placement} would look for them elsewhere"
            )
        if kept.prefixes != self._settings.prefixes:
            rules = " ".join(f"{prefix!r}={name}" for prefix, name in kept.prefixes.items())
            raise UsageError(f"the folder's keys are placed by other prefixes: {rules or 'none'}")
        self.shards = {spec.name: self._given.get(spec.name, spec) for spec in kept.shards}
        holders = {spec.address: spec.name for spec in kept.shards}
        for name, spec in self._given.items():
            if name in self.shards and holders.get(spec.address, name) != name:
                raise UsageError(
                    f"the folder has shard {holders[spec.address]} at "
                    f"{format_address(spec.address)}, not {name}"
                )
            if name not in self.shards and name not in kept.first_names:
                raise UsageError(
                    f"the folder has the shards {', '.join(self.shards)} and not {name}: "
                    "start without it, and use PROXY ADD"
                )
        self.id, self.epoch, self._first_names = kept.id, kept.epoch, kept.first_names
        self.hashes_signed_bytes = kept.hashes_signed_bytes
        self.slots = SlotTable.of_runs(kept.slots)
        self.leftovers = {name: from_ranges(ranges) for name, ranges in kept.leftovers.items()}


def _check(shards: Sequence[ShardSpec]) -> None:
    if not 1 <= len(shards) <= MAX_SHARDS:
        raise UsageError(f"a proxy has from 1 to {MAX_SHARDS} shards, not {len(shards)}")
    for number, spec in enumerate(shards):
        for earlier in shards[:number]:
            if spec.name == earlier.name:
                raise UsageError(f"two shards are called {spec.name}")
            if spec.address == earlier.address:
                raise UsageError(f"two shards are at {format_address(spec.address)}")
