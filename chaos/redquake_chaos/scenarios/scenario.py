"""A scenario is four parts that combine: a system, a workload, the faults allowed, and a claim."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace

from redquake_chaos.actors.actor import Actor
from redquake_chaos.actors.env import Env
from redquake_chaos.actors.python.code import UserCode
from redquake_chaos.scenarios.workloads import Workload
from redquake_checkers.judgement import Judgement
from redquake_core.chaos import Settings, is_of_kind
from redquake_core.history import Event
from redquake_core.steps import MAX_DURATION_MS, client_name, worker_name
from redquake_worlds.options import WorldOptions
from redquake_worlds.resharding import ReshardPolicy
from redquake_worlds.systems import System


@dataclass(frozen=True)
class Claim:
    text: str
    check: Callable[[Sequence[Event]], Judgement]


@dataclass(frozen=True)
class Weakness:
    """How a scenario is known to break."""

    anomaly: str
    why: str


@dataclass(frozen=True)
class Workers:
    """Clients that do no operations. They run from the start, and are restarted when they end."""

    count: int
    actor: Callable[[Env], Actor]
    patience_ms: int  # after the last step, the longest that a fault waits for its trigger


@dataclass(frozen=True)
class Scenario:
    """Worker processes get it by pickle, so its parts must be defined at a module's top level."""

    name: str
    system: System
    workload: Workload
    faults: tuple[str, ...]
    claim: Claim
    breaks: Weakness | None = None
    _: KW_ONLY

    # What its stories may hold.
    other_sizes: tuple[System, ...] = ()  # of the system; each story draws one
    clients: int = Settings().clients
    workers: Workers | None = None
    lease_ms: int | None = None  # if the code has its own; then the story's is not used
    longest_fault_ms: int = MAX_DURATION_MS  # for a claim that is made of short faults only
    client_links_only: bool = False  # no delay, lost reply or reset strikes between two nodes
    reshard_policy: ReshardPolicy | None = None  # of the operator, which a `reshard` fault needs

    # How they are run and judged.
    is_users_code: bool = False
    runs_programs: bool = False  # which the simulation cannot
    shared: UserCode | None = None  # makes each story's object for `env.shared`
    opening: tuple[str, ...] = ()  # operations of the first client, before the first step
    closing: tuple[str, ...] = ()  # operations of every client, after the last step
    after_final_read: tuple[str, ...] = ()  # operations of every client that is left
    optional_operations: tuple[str, ...] = ()  # a verdict does not need these to have succeeded

    @property
    def systems(self) -> dict[int | None, System]:
        """By the `nodes` in a story's settings."""
        return {None: self.system} | {len(each.nodes): each for each in self.other_sizes}

    @property
    def worker_hosts(self) -> list[str]:
        return [worker_name(each) for each in range(self.workers.count if self.workers else 0)]

    def client_hosts(self, settings: Settings) -> list[str]:
        """With the workers."""
        return [*map(client_name, range(settings.clients)), *self.worker_hosts]

    def usual_world(self, options: WorldOptions) -> WorldOptions:
        """For options that may name none."""
        is_simulated = options.on == "sim" and not (options.is_a_target or options.is_a_stack)
        return replace(options, on="local") if is_simulated and self.runs_programs else options

    def on_a_stack(self, system: System) -> "Scenario":
        """Its workload and its claim stay. What it was known for says nothing of a user's stack."""
        faults = tuple(dict.fromkeys((*self.faults, "crash", "pause", "partition")))
        return replace(
            self, system=system, other_sizes=(), faults=faults, breaks=None, reshard_policy=None
        )

    def expects(self, anomaly: str) -> bool:
        return self.breaks is not None and is_of_kind(anomaly, self.breaks.anomaly)
