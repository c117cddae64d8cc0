"""A round: steps that set the keys up, and then a burst that several clients send at once.

In a story, the steps of the burst are the pipelined ones, and they come last.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from redquake_conformance.story.steps import REPLICA, Step, Words, keys_of, may_block, name_of
from redquake_reference.engine import Flag, find_command

MAX_BURST_STEPS = 64
MULTI, EXEC = (b"MULTI",), (b"EXEC",)

# One command or a whole transaction: what must seem to happen at one moment.
Operation = tuple[Step, ...]

# These have several replies or none, change the connection, or turn on the clock.
_GROUPS_LEFT_OUT = frozenset({"pubsub", "connection", "acl", "cluster", "throttle"})
_LEFT_OUT = frozenset({"SCAN", "HSCAN", "SSCAN", "ZSCAN", "WAIT", "WAITAOF", "SWAPDB", "DISCARD"})


@dataclass(frozen=True)
class Round:
    setup: tuple[Step, ...]
    burst: tuple[Operation, ...]  # each client's are in its order

    @classmethod
    def of(cls, steps: Sequence[Step]) -> "Round | None":
        """None unless they are a round."""
        start = next((at for at, step in enumerate(steps) if step.pipelined), len(steps))
        setup, racing = tuple(steps[:start]), steps[start:]
        burst = _operations(racing)
        is_round = (
            burst is not None
            and len(racing) <= MAX_BURST_STEPS
            and len({step.client for step in racing}) > 1
            and all(step.pipelined and step.client for step in racing)
            and all(can_race(step.command) and step.client != REPLICA for step in steps)
            and not any(
                may_wait(step.command) or name_of(step.command) in ("MULTI", "EXEC")
                for step in setup
            )
        )
        return cls(setup, tuple(burst or ())) if is_round else None

    @cached_property
    def steps(self) -> list[Step]:
        return [*self.setup, *(step for operation in self.burst for step in operation)]

    @cached_property
    def keys(self) -> list[bytes]:
        return list(dict.fromkeys(key for step in self.steps for key in keys_of(step.command)))

    @cached_property
    def clients(self) -> list[int]:
        return sorted({0, *(step.client for step in self.steps)})


def _operations(steps: Iterable[Step]) -> list[Operation] | None:
    operations: list[Operation] = []
    queued: defaultdict[int, list[Step]] = defaultdict(list)
    for step in steps:
        name = name_of(step.command)
        if queued[step.client] or name == "MULTI":
            queued[step.client].append(step)
            if name == "EXEC":
                operations.append(tuple(queued.pop(step.client)))
        elif name == "EXEC":
            return None
        else:
            operations.append((step,))
    return None if any(queued.values()) else operations


def operation_of(client: int, *commands: Words) -> Operation:
    return tuple(Step(client, command, pipelined=True) for command in commands)


def can_race(command: Words) -> bool:
    entry = find_command(command)
    return entry is not None and entry.group not in _GROUPS_LEFT_OUT and entry.name not in _LEFT_OUT


def may_wait(command: Words) -> bool:
    is_stream = command[0][:1] in b"xX"
    return may_block(command) and (not is_stream or b"BLOCK" in map(bytes.upper, command))


def only_reads(command: Words) -> bool:
    """PFCOUNT writes its cache."""
    entry = find_command(command)
    is_read = entry is not None and Flag.READ in entry.flags and entry.name != "PFCOUNT"
    return is_read and not may_wait(command)


# The first of each shows all that a key of the type holds. A server may keep the size apart.
READS_OF_TYPE = {
    "string": ("GET @", "STRLEN @"),
    "list": ("LRANGE @ 0 -1", "LLEN @"),
    "set": ("SMEMBERS @", "SCARD @"),
    "hash": ("HGETALL @", "HLEN @"),
    "zset": ("ZRANGE @ 0 -1 WITHSCORES", "ZCARD @"),
    "stream": ("XRANGE @ - +", "XLEN @", "XINFO GROUPS @", "XPENDING @ g1 - + 100"),
}
