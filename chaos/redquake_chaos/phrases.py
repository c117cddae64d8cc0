"""Hosts and commands in plain words."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter

from redquake_checkers.witness import listed
from redquake_core.steps import EVERY_NODE
from redquake_worlds.systems import System

_MAX_COMMANDS_TOLD = 8


def spoken_host(host: str) -> str:
    """Such as "client 0" or "the server"."""
    if host == EVERY_NODE:
        return "the other nodes"
    return host.replace("-", " ") if host[-1].isdigit() else f"the {host}"


def spoken_hosts(hosts: Iterable[str]) -> str:
    """Such as "client 0 and servers 1, 2 and 5"."""
    groups = []
    for kind, members in groupby(hosts, key=lambda host: host.rstrip("0123456789")):
        numbers = [host.removeprefix(kind) for host in members]
        several = f"{kind.rstrip('-')}s {listed(numbers)}"
        groups.append(several if len(numbers) > 1 else spoken_host(kind + numbers[0]))
    return listed(groups)


def spoken_commands(sent: Sequence[tuple[str, str]], system: System) -> str:
    """Such as " (it sends GET, then DEL)", from commands and the nodes that they went to."""
    runs: list[tuple[str, list[str]]] = []
    for name, alike in groupby(sent, key=itemgetter(0)):
        runs.append((name, sorted({node for _, node in alike})))
    if not runs:
        return ""
    targets = [spoken_hosts(nodes) for _, nodes in runs]
    if len(system.nodes) == 1:
        words = [name for name, _ in runs]
    else:  # a node is named once, after the last of the commands that go to it
        words = [
            name if target == following else f"{name} to {target}"
            for (name, _), target, following in zip(runs, targets, [*targets[1:], ""], strict=True)
        ]
    if len(words) > _MAX_COMMANDS_TOLD:
        words[_MAX_COMMANDS_TOLD - 1 :] = ["more"]
    *first, last = words
    return f" (it sends {', '.join(first)}, then {last})" if first else f" (it sends {last})"
