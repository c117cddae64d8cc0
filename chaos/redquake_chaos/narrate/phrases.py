"""Hosts and commands in plain words."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter

from redquake_checkers.witness import listed
from redquake_core.steps import EVERY_NODE, SHARED
from redquake_worlds.systems import ElectedRole, System

_MAX_COMMANDS_TOLD = 8

Sent = Sequence[tuple[str, str]]  # commands, each with the node that it went to


def spoken_host(host: str) -> str:
    """Such as "client 0" or "the server"."""
    if host == EVERY_NODE:
        return "the other nodes"
    if host == SHARED:
        return "the shared object"
    return host.replace("-", " ") if host[-1].isdigit() else f"the {host}"


def spoken_holder(elected_role: ElectedRole) -> str:
    """Such as "the leader" or "shard 2's primary"."""
    whose = "the" if elected_role.shard is None else f"{spoken_host(elected_role.shard)}'s"
    return f"{whose} {elected_role.title}"


def spoken_hosts(hosts: Iterable[str]) -> str:
    """Such as "client 0 and servers 1, 2 and 5"."""
    return listed(spoken_groups(hosts))


def spoken_groups(hosts: Iterable[str]) -> list[str]:
    groups = []
    for kind, members in groupby(hosts, key=lambda host: host.rstrip("0123456789")):
        numbers = [host.removeprefix(kind) for host in members]
        several = f"{kind.rstrip('-').removesuffix('s')}s {listed(numbers)}"  # also "redis 1 and 2"
        groups.append(several if len(numbers) > 1 else spoken_host(kind + numbers[0]))
    return groups


def spoken_commands(
    sent: Sent, system: System, earlier: Sent = (), *, beside: Mapping[str, Sent] = {}
) -> str:
    """Such as " (it sends GET, then DEL)". The `earlier` ones left before the last thing told.

    `beside` has what the client sent meanwhile for no call, by what sent it.
    """
    clauses = [
        f"it {verb} {_sequence(commands, system)}"
        for verb, commands in (("had sent", earlier), ("now sends" if earlier else "sends", sent))
        if commands
    ]
    clauses += [f"a {who} sends {_sequence(each, system)}" for who, each in beside.items()]
    return f" ({'; '.join(clauses)})" if clauses else ""


def _sequence(sent: Sent, system: System) -> str:
    names, targets = [], []
    for name, alike in groupby(sent, key=itemgetter(0)):
        times_to = Counter(node for _, node in alike)
        times = min(times_to.values())
        names.append({1: name, 2: f"{name} twice"}.get(times, f"{name} {times} times"))
        targets.append(_target(times_to, system))
    # A node is named once, after the last of the commands that go to it.
    words = [
        name if target == following else name + target
        for name, target, following in zip(names, targets, [*targets[1:], ""], strict=True)
    ]
    if len(words) > _MAX_COMMANDS_TOLD:
        words[_MAX_COMMANDS_TOLD - 1 :] = ["more"]
    *first, last = words
    return f"{', '.join(first)}, then {last}" if first else last


def _target(nodes: Collection[str], system: System) -> str:
    if len(system.nodes) == 1:
        return ""
    if len(nodes) == len(system.nodes) and all(node.startswith("server") for node in nodes):
        return f" to all {len(nodes)} servers"
    return f" to {spoken_hosts(sorted(nodes))}"
