"""Keeps a run from filling a target's memory, and ends it when the target evicts.

1. Before any write, each node must have room for the run's footprint, and a margin.
2. While it runs, INFO is read again after a short time, or sooner if we may have used half of the
   room. The run ends if a node has evicted, has answered OOM, or is down to the margin.
3. Once it has ended, every later call raises too.
"""

import math
import re
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import NoReturn

from redquake_core.text import counted, printable
from redquake_reference.address import format_address
from redquake_reference.engine.engine import DATABASES
from redquake_reference.wire import OK, Error, Reply
from redquake_worlds.external.address import Address
from redquake_worlds.external.connection import (
    PATIENT_SECONDS,
    Broken,
    Spare,
    TargetConnection,
    Unreachable,
)
from redquake_worlds.external.footprint import HISTOGRAM_BYTES, HOUSEKEEPING, Footprint
from redquake_worlds.external.naming import new_prefix
from redquake_worlds.world import WorldError

MARGIN_BYTES = 500_000  # left for the server's other users

_INFO_BY_SCRIPT = (b"EVAL", b"return redis.call('INFO')", b"1")
# The search for shards ends when so many keys in a row, for each shard found, reach no new one.
_KEYS_FOR_EACH_SHARD = 8
_MAX_SHARDS = 256
_NEW_KEYS = 1000
_FRESH_S = 0.02
_FRESH_WITHOUT_LIMIT_S = 0.5  # somebody may set one
_TIME_BETWEEN_READINGS = 10  # at least, as a multiple of the time that one takes
_REREAD_TIMEOUT_S = 1.0

_NUMBER = re.compile(rb"^(\w+):(?:count=)?(\d{1,20})\r?$", re.MULTILINE)
_POLICY = re.compile(rb"^maxmemory_policy:([\w-]{1,30})", re.MULTILINE)
_RUN_ID = re.compile(rb"^run_id:(\w+)", re.MULTILINE)
_TABLE_SIZE = re.compile(rb"\b(?:keys|expires)=(\d{1,20})")
_CALLED = re.compile(rb"^cmdstat_(\S+):calls=[1-9]", re.MULTILINE)
_LOSSES = {
    b"evicted_keys": ("evicted", "key"),
    b"evicted_clients": ("evicted", "client"),
    b"errorstat_OOM": ("answered OOM to", "command"),
}


class OutOfMemory(WorldError):
    """The target has too little memory for a run, which says nothing about its correctness."""


@dataclass
class _Node:
    name: str
    address: Address
    spare: Spare
    question: tuple[bytes, ...] = (b"INFO",)
    info: bytes = b""
    numbers: dict[bytes, int] = field(default_factory=dict)

    def ask(self, *command: bytes, timeout_s: float = PATIENT_SECONDS) -> Reply:
        with suppress(Broken):  # a proxy may hang up on what it lacks
            return self.spare.call_all(self.address, [command], timeout_s)[0]
        return None

    def take(self, reply: Reply) -> bool:
        """Keep a reply to INFO, if it has the memory figures. Return whether it has."""
        if not isinstance(reply, bytes):
            return False
        numbers = {name: int(number) for name, number in _NUMBER.findall(reply)}
        if not {b"used_memory", b"maxmemory"} <= numbers.keys():
            return False
        self.info, self.numbers = reply, numbers
        return True

    @property
    def room_bytes(self) -> float:
        return (self.numbers[b"maxmemory"] or math.inf) - self.numbers[b"used_memory"]

    @property
    def growth_bytes(self) -> int:
        """What any write may set off: a full table of keys doubles, and the backlog fills."""
        counts = [int(count) for count in _TABLE_SIZE.findall(self.info)]
        slots = [(count, 1 << (count - 1).bit_length()) for count in counts]
        tables = sum(16 * size for count, size in slots if count + _NEW_KEYS > size)
        active, size, filled = (
            self.numbers.get(b"repl_backlog_" + name, 0)
            for name in (b"active", b"size", b"histlen")
        )
        return tables + active * max(0, size - filled)

    def describe(self) -> str:
        policy = found[1].decode() if (found := _POLICY.search(self.info)) else "noeviction"
        harm = "refuse writes with OOM" if policy == "noeviction" else f"evict keys ({policy})"
        return (
            f"{self.name} has {_size(max(0, self.room_bytes))} free under its maxmemory of "
            f"{_size(self.numbers[b'maxmemory'])}, past which it would {harm}"
        )


class MemoryGuard:
    """Threads may share it."""

    def __init__(self, *, protects: bool = True) -> None:
        """Unless it `protects`, the target may be filled: only eviction or OOM ends a run."""
        self.protects = protects
        self.is_unknown = False  # on at least one node
        self._nodes: list[_Node] = []
        self._seen: set[object] = set()
        self._lock = threading.RLock()
        self._room_bytes = math.inf  # on the fullest node, beside the margin
        self._spent_bytes = 0  # since the last reading
        self._fresh_until_s = 0.0
        self._ending: str | None = None

    @property
    def has_limit(self) -> bool:
        return self._room_bytes < math.inf

    @property
    def sees_a_cluster(self) -> bool:
        return any(node.numbers.get(b"cluster_enabled") for node in self._nodes)

    def admit(self, address: Address, footprint: Footprint) -> None:
        """Watch one more node. Call it before anything else is sent there.

        Raises `OutOfMemory` if `footprint` does not fit, or `Unreachable`.
        """
        if address.endpoint in self._seen:
            return
        name = address.shown
        if self._seen and not isinstance(address.endpoint, str):
            name = f"the node at {printable(format_address(address.endpoint))}"
        self._seen.add(address.endpoint)
        # On a full cache even SELECT costs keys.
        node = _Node(name, replace(address, database=0), Spare())
        with closing(node.spare):
            answer = node.ask(b"INFO")
            if node.take(answer):
                self._add(node, footprint)
            elif not self._add_shards_behind(node, footprint):
                self.is_unknown = True
                if self.protects and not address.has_no_memory_limit:
                    _refuse_if_keys_could_be_evicted(node, answer)

    def _add_shards_behind(self, proxy: _Node, footprint: Footprint) -> bool:
        """A proxy has no memory to tell of, but a script runs on the shard that has its key."""
        found: set[bytes] = set()
        misses = 0
        while misses <= _KEYS_FOR_EACH_SHARD * len(found) and len(found) < _MAX_SHARDS:
            question = (*_INFO_BY_SCRIPT, new_prefix(as_tag=True))
            shard = replace(proxy, name=f"a shard behind {proxy.name}", question=question)
            if not shard.take(shard.ask(*question)):
                return False
            run_id = b"".join(_RUN_ID.findall(shard.info))
            misses = misses + 1 if run_id in found else 0
            if run_id not in found:
                found.add(run_id)
                self._add(shard, footprint)
        return True

    def _add(self, node: _Node, footprint: Footprint) -> None:
        self._check_fit(node, footprint)
        self._nodes.append(node)
        self._room_bytes = min(self._room_bytes, node.room_bytes - MARGIN_BYTES)

    def require(self, footprint: Footprint) -> None:
        """Raises `OutOfMemory` unless it fits on every node."""
        with self._lock, suppress(Unreachable):
            for node in self._nodes:
                self._check_fit(node, footprint)

    def _check_fit(self, node: _Node, footprint: Footprint) -> None:
        commands = footprint.commands | HOUSEKEEPING
        rest_bytes = footprint.other_bytes + node.growth_bytes + MARGIN_BYTES
        if not self.protects or len(commands) * HISTOGRAM_BYTES + rest_bytes <= node.room_bytes:
            return
        if node.room_bytes > rest_bytes:  # commands that it has run have their histograms
            stats = node.ask(b"INFO", b"commandstats") if node.question == (b"INFO",) else None
            called = _CALLED.findall(stats) if isinstance(stats, bytes) else []
            commands -= {name.decode("latin-1").upper().replace("|", " ") for name in called}
        if (need_bytes := len(commands) * HISTOGRAM_BYTES + rest_bytes) > node.room_bytes:
            raise OutOfMemory(
                f"{node.describe()}, and this run may need {_size(need_bytes)}, so it was not "
                "begun; raise maxmemory, or use a server with more room"
            )

    def try_spend(self, size_bytes: int) -> bool:
        """`spend`, if that needs no reading. It never waits."""
        if not self._lock.acquire(blocking=False):
            return False
        try:
            return self._spend_unread(size_bytes)
        finally:
            self._lock.release()

    def _spend_unread(self, size_bytes: int) -> bool:
        is_ample = not self.protects or 2 * (self._spent_bytes + size_bytes) < self._room_bytes
        if self._ending or not is_ample or time.monotonic() > self._fresh_until_s:
            return False
        self._spent_bytes += size_bytes
        return True

    def spend(self, size_bytes: int) -> None:
        """Call this before sending what may take so much. Raises `OutOfMemory`."""
        with self._lock:
            if not self._spend_unread(size_bytes):
                self.check(size_bytes)
                self._spent_bytes += size_bytes

    def can_spend(self, size_bytes: int) -> bool:
        with self._lock:
            self.check()
            return size_bytes <= self._room_bytes

    def check(self, need_bytes: int = 0) -> None:
        """Read every node now. Raises `OutOfMemory`."""
        with self._lock:
            if self._ending:
                raise OutOfMemory(self._ending)
            began_s = time.monotonic()
            for node in self._nodes:
                self._read_again(node)
                if self.protects and node.room_bytes < need_bytes + MARGIN_BYTES:
                    need = _size(need_bytes + MARGIN_BYTES)
                    self._end(f"{node.describe()}, and the next step may need {need}")
            rooms_bytes = (node.room_bytes - MARGIN_BYTES for node in self._nodes)
            self._room_bytes, self._spent_bytes = min(rooms_bytes, default=math.inf), 0
            now_s = time.monotonic()
            least_s = _FRESH_S if self.has_limit else _FRESH_WITHOUT_LIMIT_S
            self._fresh_until_s = now_s + max(least_s, _TIME_BETWEEN_READINGS * (now_s - began_s))

    def _read_again(self, node: _Node) -> None:
        """A node that is down keeps its last reading. That is for others to find."""
        before = node.numbers
        timeout_s = PATIENT_SECONDS if before[b"maxmemory"] else _REREAD_TIMEOUT_S
        with suppress(Unreachable):
            node.take(node.ask(*node.question, timeout_s=timeout_s))
        for counter, (verb, noun) in _LOSSES.items():
            if (lost := node.numbers.get(counter, 0) - before.get(counter, 0)) > 0:
                self._end(f"{node.name} {verb} {counted(lost, noun)}")

    def raise_if_oom(self, reply: Reply) -> None:
        """Raises `OutOfMemory` if any part of it is an OOM error."""
        if isinstance(reply, list):
            for item in reply:
                self.raise_if_oom(item)
        elif isinstance(reply, Error) and (reply.code == "OOM" or "OOM command" in reply.message):
            self._end("the target answered OOM")

    def _end(self, cause: str) -> NoReturn:
        self._ending = f"{cause}, so the run was stopped; raise maxmemory, or use another server"
        raise OutOfMemory(self._ending)

    def forget_nodes(self) -> None:
        self.close()
        self._nodes, self._seen = [], set()

    def close(self) -> None:
        """A later reading connects again."""
        with self._lock:
            for node in self._nodes:
                node.spare.close()


def _refuse_if_keys_could_be_evicted(node: _Node, answer: Reply) -> None:
    """A server whose INFO knows of no limit has none. One without INFO must not hold keys."""
    code = answer.code if isinstance(answer, Error) else None
    if isinstance(answer, bytes) or code in ("NOAUTH", "BUSY", "LOADING", "DENIED"):
        return
    keys = _count_keys(node.address)
    if keys or (keys is None and code == "NOPERM"):
        holds = f"holds {counted(keys, 'key')}" if keys else "may hold keys"
        raise OutOfMemory(
            f"{node.name} {holds} and does not answer INFO, so we cannot tell whether this run "
            "would make it evict them; allow INFO (+info), or end the URL with ?maxmemory=0 "
            "if it has no memory limit"
        )


def _count_keys(address: Address) -> int | None:
    count = None
    with suppress(Broken), closing(TargetConnection(address, PATIENT_SECONDS)) as connection:
        for database in range(DATABASES):
            if count or (database and connection.call(b"SELECT", b"%d" % database) != OK):
                break
            size = connection.call(b"DBSIZE")
            if not isinstance(size, int):
                break
            count = size
    return count


def _size(size_bytes: float) -> str:
    return f"{size_bytes / 1e6:,.1f} MB" if size_bytes >= 1e6 else f"{size_bytes / 1e3:,.0f} kB"
