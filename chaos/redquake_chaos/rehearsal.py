"""A play with no fault but a move of slots, which shows what faults may strike and wait for."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from redquake_chaos.discovery import GETTING_READY
from redquake_chaos.fault_drawing import Cast
from redquake_chaos.recorder import Recording
from redquake_chaos.repeating import check_it_returns
from redquake_chaos.stage import Stage
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import OPERATOR, Burst, Reshard, Step, client_name

_LOAD = Burst(seed=0, count=60, spacing_ms=25)

_WEIGHT_OF_WORK = 5

Play = Callable[[Stage, ChaosStory], Recording]


def rehearse(stage: Stage, nodes: int | None, play: Play) -> Cast:
    settings = Settings(clients=stage.scenario.clients, nodes=nodes)
    steps: tuple[Step, ...] = (_LOAD,)
    remit = stage.scenario.remit
    if "reshard" in stage.faults and remit and "move-slots" in remit.changes:
        steps += (Reshard(gap_ms=800, change="move-slots", keys=remit.keys, stage_ms=50),)
    story = ChaosStory(scenario=stage.scenario.name, seed=0, settings=settings, steps=steps)
    recording = play(replace(stage, to_the_end=False), story)
    clients = [client_name(client) for client in range(settings.clients)]
    sent = [command[1:] for command in recording.commands]
    if not stage.world.sees_between_nodes:
        sent = [each for each in sent if each[0] not in recording.system.names]
    cast = _cast(recording, clients, sent)
    if not recording.milestones:
        return cast
    began = recording.milestones[0][0].index
    usual = {name for index, _, _, name in recording.commands if index <= began}
    of_the_move = (each for each in sent if each[0] == OPERATOR or each[2] not in usual)
    return replace(cast, in_a_move=_cast(recording, clients, of_the_move))


def _cast(recording: Recording, clients: list[str], sent: Iterable[tuple[str, str, str]]) -> Cast:
    check_it_returns(recording)
    system = recording.system
    roles = {host: host for host in (*system.names, OPERATOR)}
    for election in recording.elections[: len(system.offices)]:
        if office := system.office_of(leader := election.value["host"]):
            roles |= office.roles_under(leader)
    by_clients: set[str] = set()
    by_nodes: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    for sender, receiver, command in sent:
        if sender in roles:
            by_nodes[command].add((roles[sender], roles[receiver]))
        elif sender in clients:
            by_clients.add(command)
    return Cast(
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
