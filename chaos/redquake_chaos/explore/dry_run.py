"""A run with no fault but a move of slots, which shows what faults may strike and wait for."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from redquake_chaos.actors.discovery import GETTING_READY
from redquake_chaos.execute.executor import Executor
from redquake_chaos.execute.move_methods import usable_methods
from redquake_chaos.explore.random_faults import FaultTargets
from redquake_chaos.recording import Recording
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.errors import UsageError
from redquake_core.history import CLIENT_STUCK
from redquake_core.steps import OPERATOR, Burst, Reshard, Step, client_name

_LOAD = Burst(seed=0, count=60, spacing_ms=25)

_WEIGHT_OF_WORK = 5


def dry_run(executor: Executor, nodes: int | None) -> FaultTargets:
    setup = executor.setup
    settings = Settings(clients=setup.scenario.clients, nodes=nodes)
    steps: tuple[Step, ...] = (_LOAD,)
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
    recording = replace(executor, setup=replace(setup, to_the_end=False)).run(story).recording
    clients = [client_name(client) for client in range(settings.clients)]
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
    by_nodes: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    for sender, receiver, command in sent:
        if sender in roles:
            by_nodes[command].add((roles[sender], roles[receiver]))
        elif sender in clients:
            by_clients.add(command)
    return FaultTargets(
        system,
        clients=clients,
        client_commands=_as_a_menu(sorted(by_clients)),
        node_commands={command: sorted(links) for command, links in sorted(by_nodes.items())},
    )


def _as_a_menu(commands: list[str]) -> list[str]:
    """Most faults should wait for a command that does the work."""
    working = [command for command in commands if command not in GETTING_READY]
    if len(working) == len(commands):
        return commands
    return working * _WEIGHT_OF_WORK + [each for each in commands if each in GETTING_READY]


def _check_it_returns(recording: Recording) -> None:
    """Or every story would be spent waiting for it."""
    for event in recording.history:
        if event.f == CLIENT_STUCK:
            raise UsageError(
                f"even with no fault, a call never returns: {event.error}. {recording.traceback}"
            )
