"""A play without faults, which shows what there is for faults to strike and to wait for."""

from collections import defaultdict
from dataclasses import replace

from redquake_chaos.fault_drawing import Cast
from redquake_chaos.player import Stage
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import Burst, client_name


def rehearse(stage: Stage, nodes: int | None) -> Cast:
    settings = Settings(nodes=nodes)
    load = Burst(seed=0, count=60, spacing_ms=25)
    recording = replace(stage, to_the_end=False).play(
        ChaosStory(scenario=stage.scenario.name, seed=0, settings=settings, steps=(load,))
    )
    system = recording.system
    roles = dict(zip(system.names, system.names, strict=True))
    for election in recording.elections[: len(system.offices)]:
        if office := system.office_of(leader := election.value["host"]):
            roles |= office.roles_under(leader)
    by_clients: set[str] = set()
    by_nodes: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    for _, sender, receiver, command in recording.commands:
        if sender in roles:
            by_nodes[command].add((roles[sender], roles[receiver]))
        else:
            by_clients.add(command)
    return Cast(
        system,
        clients=[client_name(client) for client in range(settings.clients)],
        client_commands=sorted(by_clients),
        node_commands={command: sorted(links) for command, links in sorted(by_nodes.items())},
    )
