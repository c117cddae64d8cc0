"""Checks that a story from a file, perhaps edited by hand, makes sense for its scenario."""

from collections.abc import Collection, Iterator

from redquake_chaos.player import Stage
from redquake_chaos.schedule import timed
from redquake_core.chaos import ChaosStory
from redquake_core.errors import UsageError
from redquake_core.steps import (
    MAX_OPERATIONS,
    MAX_STORY_MS,
    Burst,
    ClientCrash,
    Operation,
    Partition,
    Step,
    client_name,
)


def validate(story: ChaosStory, stage: Stage) -> None:
    operations = 0
    for number, (at_ms, step) in enumerate(timed(story.steps), 1):
        for what, name, known in _names_in(step, story, stage):
            if name not in known:
                choices = ", ".join(map(str, known))
                raise UsageError(f"step {number}: unknown {what} {name!r}; choose from {choices}")
        if isinstance(step, Burst):
            operations += step.count
            at_ms += step.count * step.spacing_ms
        if at_ms > MAX_STORY_MS:
            raise UsageError(f"step {number}: a story may last at most {MAX_STORY_MS // 1000} s")
        if operations > MAX_OPERATIONS:
            raise UsageError(f"step {number}: bursts may hold {MAX_OPERATIONS:,} operations in all")


def _names_in(
    step: Step, story: ChaosStory, stage: Stage
) -> Iterator[tuple[str, object, Collection[object]]]:
    """Each name that the step uses: what it is, the name, and those that would do."""
    clients = range(story.settings.clients)
    if isinstance(step, Operation):
        yield "client", step.client, clients
        yield "operation", step.do, stage.scenario.workload.operations
    elif not isinstance(step, Burst):
        client_hosts = [client_name(client) for client in clients]
        hosts = [*client_hosts, *stage.scenario.system.roles]
        yield f"fault for the {stage.world.name} world", step.kind, sorted(stage.world.faults)
        if isinstance(step, ClientCrash):
            yield "client", step.host, client_hosts
        yield "host", step.host, hosts
        if isinstance(step, Partition):
            yield from (("host", peer, hosts) for peer in step.peers)
