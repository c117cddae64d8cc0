"""Checks that a story from a file, perhaps edited by hand, makes sense for its scenario."""

from collections.abc import Collection, Iterator

from redquake_chaos.execute.move_methods import usable_methods, why_not_atomic
from redquake_chaos.execute.schedule import timed
from redquake_chaos.execute.setup import Setup
from redquake_core.chaos import ChaosStory
from redquake_core.errors import UsageError
from redquake_core.steps import (
    EVERY_NODE,
    MAX_OPERATIONS,
    MAX_STORY_MS,
    OPERATOR,
    SHARED,
    Await,
    Burst,
    ClientCrash,
    ConnectionFault,
    Fault,
    GracefulStop,
    LastingFault,
    NodeFault,
    Operation,
    Partition,
    Reshard,
    Step,
)
from redquake_reference.engine.profiles import profile_named
from redquake_worlds.resharding import ReshardPolicy


def validate(story: ChaosStory, setup: Setup) -> None:
    scenario = setup.scenario
    if story.settings.nodes not in scenario.systems:
        sizes = " or ".join(str(nodes or "null") for nodes in scenario.systems)
        raise UsageError(f"settings: for {scenario.name}, nodes must be {sizes}")
    if story.profile:
        profile_named(story.profile)
    operations = awaited_ms = 0
    for number, (at_ms, step) in enumerate(timed(story.steps), 1):
        for what, name, known in _names_in(step, story, setup):
            if name not in known:
                choices = ", ".join(map(str, dict.fromkeys(known))) or "none in this scenario"
                raise UsageError(f"step {number}: unknown {what} {name!r}; choose from {choices}")
        if isinstance(step, LastingFault) and step.duration_ms > scenario.longest_fault_ms:
            limit = f"faults of at most {scenario.longest_fault_ms} ms"
            raise UsageError(f"step {number}: {scenario.name} makes its claim only for {limit}")
        if isinstance(step, Reshard) and (step.change == "move-slots") != bool(step.keys):
            raise UsageError(f"step {number}: move-slots needs keys, and no other change takes any")
        if isinstance(step, Reshard) and step.method not in usable_methods(scenario, setup.world):
            raise UsageError(f"step {number}: {why_not_atomic(setup.world)}")
        if isinstance(step, Await):
            awaited_ms += step.limit_ms
        at_ms += awaited_ms
        if isinstance(step, Burst):
            operations += step.count
            at_ms += step.count * step.spacing_ms
        if at_ms > MAX_STORY_MS:
            raise UsageError(f"step {number}: a story may last at most {MAX_STORY_MS // 1000} s")
        if operations > MAX_OPERATIONS:
            raise UsageError(f"step {number}: bursts may hold {MAX_OPERATIONS:,} operations in all")


def _names_in(
    step: Step, story: ChaosStory, setup: Setup
) -> Iterator[tuple[str, object, Collection[object]]]:
    """Each name that the step uses: what it is, the name, and those that would do."""
    clients = range(story.settings.clients)
    system = setup.scenario.systems[story.settings.nodes]
    if isinstance(step, Operation):
        yield "client", step.client, clients
        yield "operation", step.do, setup.scenario.workload.operations
    elif isinstance(step, Await):
        yield "event", step.event, ["election"] if system.elected_roles else []
    elif isinstance(step, Reshard):
        reshard_policy = setup.scenario.reshard_policy or ReshardPolicy(keys=(), changes=())
        yield f"fault for the {setup.world.name} world", step.kind, sorted(setup.world.faults)
        yield "change", step.change, reshard_policy.changes
        yield "method", step.method, reshard_policy.methods
        yield from (("key", key, reshard_policy.keys) for key in step.keys)
        if step.shard is not None:
            yield "shard", step.shard, [shard.name for shard in system.shards]
    elif isinstance(step, Fault):
        client_hosts = setup.scenario.client_hosts(story.settings)
        nodes = list(dict.fromkeys([*system.roles, *system.names]))
        hosts = [*client_hosts, *nodes, *([OPERATOR] if setup.scenario.reshard_policy else [])]
        for host in step.hosts:
            if isinstance(step, ClientCrash):
                yield "client", host, client_hosts
            elif isinstance(step, GracefulStop):
                yield "worker", host, setup.scenario.worker_hosts
            elif isinstance(step, ConnectionFault) and setup.scenario.client_links_only:
                yield "client (the claim is for faults on clients' links only)", host, client_hosts
            elif isinstance(step, NodeFault):
                yield "node", host, nodes
            yield "host", host, hosts
        if step.trigger is not None and step.trigger.peer is not None:
            yield "host", step.trigger.peer, hosts + [SHARED] * bool(setup.scenario.shared)
        if isinstance(step, Partition):
            yield from (("host", peer, [*hosts, EVERY_NODE]) for peer in step.peers)
