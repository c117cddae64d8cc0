"""The menus that faults are drawn from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from msgspec.structs import replace

from redquake_chaos.scenarios.scenario import Scenario
from redquake_core.steps import (
    DISK_SYNC,
    EVERY_NODE,
    ClientCrash,
    ClockJump,
    Crash,
    Delay,
    DropReply,
    Fault,
    GracefulStop,
    MoveMethod,
    Partition,
    Pause,
    PowerLoss,
    Reset,
    Reshard,
    Trigger,
)
from redquake_worlds.systems import System

T = TypeVar("T")
Direction = Literal["both", "outbound", "inbound"]

DIRECTIONS: tuple[Direction, ...] = ("both", "both", "outbound", "inbound")

# Times lie on both sides of each lease and timeout.
_DURATIONS_MS = (10, 100, 700, 1500, 2100, 2500, 3000, 4000, 6000)
_DELAYS_MS = (*_DURATIONS_MS, 600, 800, 1000)  # these come just after a client has given up
_DOWNTIMES_MS = (10, 10, 100, 100, 700, 1500, 3000)
_JUMPS_MS = (2100, 1000, 5000, 60_000, 100, -100, -1000, -2100)
_STAGES_MS = (0, 0, 5, 30, 100, 100, 300)
_WIDTHS = (1, 1, 1, 2000)
_MOMENTS = ("now", "now", "now", "command", "command", "sync")
_MOMENTS_OF_A_POWER_LOSS = ("now", "now", "command", "sync", "sync", "sync")  # or little is at risk
_CUT_SHAPES = ("host", "isolate", "isolate", "halves", "bridge", "link", "client")
_TRIGGER_SHAPES = [(before, skip) for skip in (0, 0, 0, 1, 2) for before in (True, False)]

_Aim = dict[str, Any]  # a fault's `host`, `also` and `trigger`


@dataclass(frozen=True)
class FaultTargets:
    system: System
    clients: Sequence[str]
    client_commands: Sequence[str]
    node_commands: Mapping[str, Sequence[tuple[str, str]]]  # each with the roles it goes between
    move_methods: Sequence[MoveMethod] = ("key-by-key",)
    shared_calls: Sequence[str] = ()


class _Pick(Protocol):
    def __call__(self, menu: Sequence[T], /) -> T: ...


@dataclass(frozen=True)
class FaultChooser:
    pick: _Pick
    targets: FaultTargets
    scenario: Scenario
    pauses_nodes: bool = True
    durations_ms: Sequence[int] = ()  # in place of the usual menus

    def duration_ms(self, menu: Sequence[int] = _DURATIONS_MS) -> int:
        return min(self.pick(self.durations_ms or menu), self.scenario.longest_fault_ms)

    def node(self) -> str:
        """Half of all faults on a node aim at the current primary or leader."""
        holders = [elected_role.roles[0] for elected_role in self.targets.system.elected_roles]
        if len(holders) > 0 and self.pick((True, False)):
            return self.pick(holders)
        return self.pick(self.targets.system.roles)

    def nodes(self, count: int | None = None) -> list[str]:
        """One node as a rule, but also two, a bare majority, or all."""
        roles = self.targets.system.roles
        count = count or self.pick((1, 1, 1, 1, 2, len(roles) // 2 + 1, len(roles) // 2 + 1, 99))
        chosen = [self.node()]
        while len(chosen) < min(count, len(roles)):
            chosen.append(self.pick([role for role in roles if role not in chosen]))
        return sorted(chosen, key=roles.index)

    def trigger(self, commands: Sequence[str] = (), peer: str | None = None) -> Trigger:
        before, skip = self.pick(_TRIGGER_SHAPES)
        command = self.pick(commands or self.targets.client_commands or [None])
        return Trigger(when="before" if before else "after", command=command, skip=skip, peer=peer)

    def hosts_like(self, fault: Fault) -> Sequence[str]:
        """The clients that it can strike."""
        is_for_workers = isinstance(fault, GracefulStop)
        return self.scenario.worker_hosts if is_for_workers else self.targets.clients

    def at_client(self, clients: Sequence[str] = ()) -> _Aim:
        calls = self.targets.shared_calls
        if len(calls) > 0 and self.pick((False, False, True)):
            return _aim([self.pick(clients or self.targets.clients)], self.trigger(calls))
        has_triggers = bool(self.targets.system.nodes)  # we see only the commands sent to our nodes
        trigger = self.trigger() if has_triggers and self.pick((False, True, True, True)) else None
        return _aim([self.pick(clients or self.targets.clients)], trigger)

    def at_nodes(self, moments: Sequence[str] = _MOMENTS) -> _Aim:
        hosts = self.nodes()
        moment = self.pick(moments)
        if moment == "sync":
            return _aim(hosts, Trigger(command=DISK_SYNC, skip=self.pick((0, 0, 1, 2))))
        commands = self.pick((self.targets.client_commands, list(self.targets.node_commands)))
        return _aim(hosts, self.trigger(commands) if moment == "command" else None)

    def at_host(self) -> _Aim:
        return self.at_client() if self.pick(self._sides()) else self.at_nodes()

    def at_pausable(self) -> _Aim:
        return self.at_host() if self.pauses_nodes else self.at_client()

    def at_connection(self) -> _Aim:
        """A client's, to any node or to one; those of some nodes; or one between two nodes."""
        if self.scenario.client_links_only:
            return _aim([self.pick(self.targets.clients)], self.trigger())
        between_nodes = self.pick((False, True))
        if between_nodes and self.targets.node_commands:
            command = self.pick(list(self.targets.node_commands))
            sender, receiver = self.pick(self.targets.node_commands[command])
            return _aim([sender], self.trigger([command], receiver))
        client = self.pick(self.targets.clients)
        if self.pick(self._sides()):
            return _aim([client], self.trigger())
        return _aim(self.nodes(), self.trigger(peer=self.pick((None, client))))

    def at_host_or_connection(self) -> _Aim:
        at_host = self.at_client if self.scenario.client_links_only else self.at_host
        return self.pick((at_host, self.at_connection))()

    def sides_of_cut(self) -> _Aim:
        roles = self.targets.system.roles
        if len(roles) == 1:
            return self.at_host()
        elected_roles = self.targets.system.elected_roles
        shape = self.pick(_CUT_SHAPES + ("leader",) * 5 * bool(elected_roles))
        if shape == "leader":  # a primary or leader, alone or with one that follows it
            holder, *others = self.pick(elected_roles).roles
            follower = self.pick(([], [self.pick(others)])) if len(others) > 1 else []
            return _aim([holder, *follower]) | {"peers": (EVERY_NODE,)}
        if shape == "host":
            return self.at_host()
        if shape == "isolate":  # clients still reach it
            return _aim([self.node()]) | {"peers": (EVERY_NODE,)}
        if shape == "client":
            return _aim([self.pick(self.targets.clients)]) | {"peers": tuple(self.nodes())}
        side = self.nodes(1 if shape == "link" else len(roles) // 2)
        others = [role for role in roles if role not in side]
        if shape == "link":
            return _aim(side) | {"peers": (self.pick(others),)}
        if shape == "bridge" and len(others) > 1:
            others.remove(self.pick(others))
            return _aim(side) | {"peers": tuple(others)}
        clients = [client for client in self.targets.clients if self.pick((False, True))]
        return _aim(side + clients) | {"peers": self.pick(((), (EVERY_NODE,)))}

    def reshard(self) -> Reshard:
        """A shard is added only once, so most changes are moves of slots."""
        reshard_policy, shards = self.scenario.reshard_policy, self.targets.system.shards
        assert reshard_policy is not None
        changes = [
            *reshard_policy.changes,
            *(each for each in reshard_policy.changes * 2 if each == "move-slots"),
        ]
        methods = self.targets.move_methods
        method = self.pick(methods) if len(methods) > 1 else methods[0]
        step = Reshard(change=self.pick(changes), stage_ms=self.pick(_STAGES_MS), method=method)
        if step.change == "remove-shard":
            return replace(step, shard=self.pick([None, *(shard.name for shard in shards)]))
        if step.change == "move-slots":
            keys = {self.pick(reshard_policy.keys) for _ in range(self.pick((1, 1, 2, 3)))}
            shard = self.pick([*[None] * 2 * len(shards), *(shard.name for shard in shards)])
            return replace(step, shard=shard, keys=tuple(sorted(keys)), width=self.pick(_WIDTHS))
        return step

    def _sides(self) -> tuple[bool, ...]:
        """How often a fault is for a client (True), against how often for nodes."""
        if not self.targets.system.nodes:
            return (True,)
        return (True, True, True, False) if len(self.targets.system.nodes) == 1 else (True, False)


def _aim(hosts: Sequence[str], trigger: Trigger | None = None) -> _Aim:
    return {"host": hosts[0], "also": tuple(hosts[1:]), "trigger": trigger}


FAULTS: dict[str, Callable[[FaultChooser], Fault | Reshard]] = {
    "reshard": FaultChooser.reshard,
    "pause": lambda choose: Pause(**choose.at_pausable(), duration_ms=choose.duration_ms()),
    "client-crash": lambda choose: ClientCrash(**choose.at_client()),
    "graceful-stop": lambda choose: GracefulStop(**choose.at_client(choose.scenario.worker_hosts)),
    "crash": lambda choose: Crash(
        **choose.at_nodes(), duration_ms=choose.duration_ms(_DOWNTIMES_MS)
    ),
    "power-loss": lambda choose: PowerLoss(
        **choose.at_nodes(_MOMENTS_OF_A_POWER_LOSS), duration_ms=choose.duration_ms(_DOWNTIMES_MS)
    ),
    "clock-jump": lambda choose: ClockJump(**choose.at_nodes(), by_ms=choose.pick(_JUMPS_MS)),
    "partition": lambda choose: Partition(
        **choose.sides_of_cut(),
        duration_ms=choose.duration_ms(),
        direction=choose.pick(DIRECTIONS),
    ),
    "reset": lambda choose: Reset(**choose.at_host_or_connection()),
    "delay": lambda choose: Delay(
        **choose.at_connection(),
        duration_ms=choose.duration_ms(_DELAYS_MS),
        split_at=choose.pick((0, 0, 0, 1, 3, 9, 20)),
    ),
    "drop-reply": lambda choose: DropReply(
        **choose.at_connection(), then=choose.pick(("silence", "reset"))
    ),
}
