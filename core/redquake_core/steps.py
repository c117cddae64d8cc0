"""The steps of a chaos story: a client's operation, a burst of load, a wait, or a fault.

Steps name hosts by role ("client-0", "primary"), never by address, so any world can run them.
Saved stories hold these fields, so a new field needs a default that keeps their meaning.
"""

from collections.abc import Mapping
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import field
from msgspec.structs import replace

MAX_STORY_MS = 3_600_000
MAX_DURATION_MS = 600_000
MAX_OPERATIONS = 200_000

OPERATOR = "operator"  # the host that reshards
SHARED = "shared"  # the host of a scenario's shared object; a call of it is "shared.METHOD"
EVERY_NODE = "nodes"  # among a partition's peers
DISK_SYNC = "FSYNC"  # as a trigger's command: the host syncs its disk

Duration = Annotated[int, msgspec.Meta(ge=1, le=MAX_DURATION_MS)]
Seed = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Gap = Annotated[int, msgspec.Meta(ge=0, le=MAX_STORY_MS)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_OPERATIONS)]


def client_name(client: int) -> str:
    return f"client-{client}"


def worker_name(worker: int) -> str:
    return f"worker-{worker}"


def is_shared_call(command: str) -> bool:
    return command.startswith(f"{SHARED}.")


class _Step(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="step"
):
    gap_ms: _Gap = 0  # since the step before it began

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Operation(_Step, frozen=True, kw_only=True, tag="operation"):
    """A client starts an operation, once it has finished its earlier ones."""

    client: _Count
    do: str  # its name, and any arguments after a space


class Burst(_Step, frozen=True, kw_only=True, tag="burst"):
    """Stands for `count` operations that `seed` picks, on average `spacing_ms` apart."""

    seed: Seed
    count: Annotated[int, msgspec.Meta(ge=1, le=MAX_OPERATIONS)]
    spacing_ms: _Gap


class Await(_Step, frozen=True, kw_only=True, tag="await"):
    """The story's clock stands until there has been an election since the last such step."""

    event: Literal["election"] = "election"
    limit_ms: Duration = 3000  # after this the story goes on without one


class Trigger(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The moment that a fault waits for: a command on one of its host's connections."""

    when: Literal["before", "after"] = "before"  # the command is sent
    command: str | None = None  # its name; None is any command
    skip: _Count = 0  # how many such commands pass unharmed first
    peer: str | None = None  # the connection's other end; None is any host


class _Fault(_Step, frozen=True, kw_only=True):
    host: str
    also: tuple[str, ...] = ()  # more hosts, struck together with it
    trigger: Trigger | None = field(default=None, name="cue")  # None strikes at once

    @property
    def hosts(self) -> tuple[str, ...]:
        return (self.host, *self.also)


class Pause(_Fault, frozen=True, kw_only=True, tag="pause"):
    """The host stops for a while, and time goes on."""

    duration_ms: Duration


class ClientCrash(_Fault, frozen=True, kw_only=True, tag="client-crash"):
    """The client ends for good, running no clean-up. A worker is started again."""


class GracefulStop(_Fault, frozen=True, kw_only=True, tag="graceful-stop"):
    """The worker gets SIGTERM, as in a deploy, and is started again once it has ended."""

    grace_ms: Duration = 30_000  # after this it is killed


class Crash(_Fault, frozen=True, kw_only=True, tag="crash"):
    """The node's process dies, and later restarts. What it wrote to disk stays."""

    duration_ms: Duration


class PowerLoss(_Fault, frozen=True, kw_only=True, tag="power-loss"):
    """The node's machine goes silent, and later restarts. What was not synced vanishes or tears."""

    duration_ms: Duration


class ClockJump(_Fault, frozen=True, kw_only=True, tag="clock-jump"):
    """The node's wall clock moves, and runs on from there."""

    by_ms: Annotated[int, msgspec.Meta(ge=-MAX_DURATION_MS, le=MAX_DURATION_MS)]


class Partition(_Fault, frozen=True, kw_only=True, tag="partition"):
    """Links between its hosts and their peers carry nothing. Held bytes arrive after healing."""

    duration_ms: Duration
    direction: Literal["both", "outbound", "inbound"] = "both"
    peers: tuple[str, ...] = ()  # the other ends; none means every other host


class Reset(_Fault, frozen=True, kw_only=True, tag="reset"):
    """The trigger's connection ends at once. Without a trigger, all of the host's do."""


class Delay(_Fault, frozen=True, kw_only=True, tag="delay"):
    """The trigger's command (before) or its reply (after) is late, with all that follows it."""

    trigger: Trigger = field(default=Trigger(), name="cue")
    duration_ms: Duration
    split_at: _Count = 0  # this many bytes are on time


class DropReply(_Fault, frozen=True, kw_only=True, tag="drop-reply"):
    """The trigger's command runs, and then its connection delivers nothing more."""

    trigger: Trigger = field(default=Trigger(), name="cue")
    then: Literal["silence", "reset"] = "silence"


Change = Literal["add-shard", "remove-shard", "move-slots", "rebalance"]
MoveMethod = Literal["key-by-key", "atomic"]


class Reshard(_Step, frozen=True, kw_only=True, tag="reshard"):
    """The operator changes where keys lie, once it has finished its earlier changes.

    It is a fault, but no `Fault`: those are what a world does to hosts and links.
    """

    change: Change
    shard: str | None = None  # to add, to remove, or to take the slots; None lets it choose
    keys: tuple[str, ...] = ()  # whose slots are to move
    width: Annotated[int, msgspec.Meta(ge=1, le=16384)] = 1  # slots, from each key's own on
    stage_ms: Annotated[int, msgspec.Meta(ge=0, le=10_000)] = 0  # between the stages of a move
    method: MoveMethod = "key-by-key"  # by which a cluster's slots move


LastingFault = Pause | Crash | PowerLoss | Partition | Delay
NodeFault = Crash | PowerLoss | ClockJump
ConnectionFault = Reset | Delay | DropReply  # each of its hosts waits for a trigger of its own
Fault = Pause | ClientCrash | GracefulStop | Partition | NodeFault | ConnectionFault
FAULT_KINDS: tuple[str, ...] = tuple(
    each.__struct_config__.tag for each in get_args(Fault | Reshard)
)
Step = Operation | Burst | Await | Fault | Reshard


def with_hosts_renamed(fault: Fault, names: Mapping[str, str]) -> Fault:
    def renamed(hosts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names.get(host, host) for host in hosts))

    if fault.trigger is not None and (peer := fault.trigger.peer) is not None:
        fault = replace(fault, trigger=replace(fault.trigger, peer=names.get(peer, peer)))
    if isinstance(fault, Partition):
        fault = replace(fault, peers=renamed(fault.peers))
    hosts = renamed(fault.hosts)
    return replace(fault, host=hosts[0], also=hosts[1:])
