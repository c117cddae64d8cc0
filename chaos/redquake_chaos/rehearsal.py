"""A play with no fault but a move of slots, which shows what faults may strike and wait for."""

from collections import defaultdict
from dataclasses import replace

from redquake_chaos.fault_drawing import Cast
from redquake_chaos.player import Stage
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import OPERATOR, Burst, Reshard, Step, client_name


def rehearse(stage: Stage, nodes: int | None) -> Cast:
    settings = Settings(clients=stage.scenario.clients, nodes=nodes)
    steps: list[Step] = [Burst(seed=0, count=60, spacing_ms=25)]
    remit = stage.scenario.remit
    if "reshard" in stage.faults and remit and "move-slots" in remit.changes:
        steps.append(Reshard(gap_ms=500, change="move-slots", keys=remit.keys, stage_ms=100))
    recording = replace(stage, to_the_end=False).play(
        ChaosStory(scenario=stage.scenario.name, seed=0, settings=settings, steps=tuple(steps))
    )
    system = recording.system
    clients = [client_name(client) for client in range(settings.clients)]
    roles = {host: host for host in (*system.names, OPERATOR)}
    for election in recording.elections[: len(system.offices)]:
        if office := system.office_of(leader := election.value["host"]):
            roles |= office.roles_under(leader)
    by_clients: set[str] = set()
    by_nodes: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    for _, sender, receiver, command in recording.commands:
        if sender in roles:
            by_nodes[command].add((roles[sender], roles[receiver]))
        elif sender in clients:
            by_clients.add(command)
    return Cast(
        system,
        clients=clients,
        client_commands=sorted(by_clients),
        node_commands={command: sorted(links) for command, links in sorted(by_nodes.items())},
    )
