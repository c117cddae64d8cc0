"""A run with no fault but a move of slots, which shows what faults may strike and wait for."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from redquake_chaos.actors.discovery import GETTING_READY
from redquake_chaos.execute.executor import Executor
from redquake_chaos.execute.move_methods import usable_methods
from redquake_chaos.explore.random_faults import FaultTargets
from redquake_chaos.explore.rescaling import thinned
from redquake_chaos.recording import Recording
from redquake_checkers.jobs import ENQUEUE, NO_JOB_DONE
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.errors import UsageError
from redquake_core.history import CLIENT_STUCK
from redquake_core.steps import OPERATOR, SHARED, Burst, Reshard, Step, worker_name

_LOAD = Burst(seed=0, count=60, spacing_ms=25)

_WEIGHT_OF_WORK = 5
_LAST_LINES = 30


def dry_run(executor: Executor, nodes: int | None) -> FaultTargets:
    setup = executor.setup
    settings = Settings(clients=setup.scenario.clients, nodes=nodes)
    steps: tuple[Step, ...] = (thinned(_LOAD, setup.scenario),)
    reshard_policy = setup.scenario.reshard_policy
    methods = usable_methods(setup.scenario, setup.world)
    if "reshard" in setup.faults and reshard_policy and "move-slots" in reshard_policy.changes:
        # The first of two moves only one slot, as a slot may not be allowed to move twice.
        keys = reshard_policy.keys
        for gap_ms, method in zip((800, 0), reversed(methods), strict=False):
            moved = keys if method == methods[0] else keys[:1]
            steps += (
                Reshard(gap_ms=gap_ms, change="move-slots", keys=moved, stage_ms=50, method=method),
            )
    story = ChaosStory(scenario=setup.scenario.name, seed=0, settings=settings, steps=steps)
    to_the_end = setup.scenario.workers is not None  # they go on after the last step
    run = replace(executor, setup=replace(setup, to_the_end=to_the_end)).run(story)
    recording, clients = run.recording, setup.scenario.client_hosts(settings)
    if run.judgement.reason == NO_JOB_DONE:
        raise UsageError(_why_no_job_was_done(recording))
    sent = [command[1:] for command in recording.commands]
    if not setup.world.sees_between_nodes:
        sent = [each for each in sent if each[0] not in recording.system.names]
    return replace(_targets(recording, clients, sent), move_methods=methods)


def _targets(
    recording: Recording, clients: list[str], sent: Iterable[tuple[str, str, str]]
) -> FaultTargets:
    _check_it_returns(recording)
    system = recording.system
    roles = {host: host for host in (*system.names, OPERATOR)}
    for election in recording.elections[: len(system.elected_roles)]:
        if elected_role := system.elected_role_of(leader := election.value["host"]):
            roles |= elected_role.roles_under(leader)
    by_clients: set[str] = set()
    shared_calls: set[str] = set()
    by_nodes: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    for sender, receiver, command in sent:
        if receiver == SHARED:
            shared_calls.add(command)
        elif sender in roles:
            by_nodes[command].add((roles[sender], roles[receiver]))
        elif sender in clients:
            by_clients.add(command)
    return FaultTargets(
        system,
        clients=clients,
        client_commands=_weighted(sorted(by_clients)),
        shared_calls=sorted(shared_calls),
        node_commands={command: sorted(links) for command, links in sorted(by_nodes.items())},
    )


def _weighted(commands: list[str]) -> list[str]:
    """Most faults should wait for a command that does the work."""
    working = [command for command in commands if command not in GETTING_READY]
    if len(working) == len(commands):
        return commands
    return working * _WEIGHT_OF_WORK + [each for each in commands if each in GETTING_READY]


def _why_no_job_was_done(recording: Recording) -> str:
    """Or any fault would seem to lose a job."""
    enqueues = [each for each in recording.history if each.f == ENQUEUE]
    if not any(each.type == "ok" for each in enqueues):
        return f"even with no fault, every enqueue ended with {enqueues[-1].error}"
    lines = recording.logs.get(worker_name(0), "").splitlines()[-_LAST_LINES:]
    printed = "\n".join([" The last that a worker printed:", *lines]) if lines else ""
    return (
        'even with no fault, no job was done. Each must call redquake.record("done", job) or, in '
        'a program, print `redquake {"record": "done", "value": JOB}`; '
        f"`work` must not return at once, and a delayed job needs delay_s=.{printed}"
    )


def _check_it_returns(recording: Recording) -> None:
    """Or every story would be spent waiting for it."""
    for event in recording.history:
        if event.f == CLIENT_STUCK:
            raise UsageError(
                f"even with no fault, a call never returns: {event.error}. {recording.traceback}"
            )
