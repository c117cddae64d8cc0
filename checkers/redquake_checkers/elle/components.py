"""Strongly connected components, by Tarjan's method without recursion."""

from collections.abc import Iterable, Mapping

from redquake_checkers.limits import Limits

_FINISHED = 1 << 62


def components(successors: Mapping[int, Iterable[int]], limits: Limits) -> dict[int, int]:
    """For each node that lies on a cycle, a number that its whole component shares."""
    component = {}
    lowest: dict[int, int] = {}
    unassigned: list[int] = []
    for root in successors:
        if root in lowest:
            continue
        lowest[root] = len(lowest)
        path = [(root, lowest[root], len(unassigned), iter(successors[root]))]
        unassigned.append(root)
        while path:
            node, number, height, rest = path[-1]
            for target in rest:
                if target not in lowest:
                    lowest[target] = len(lowest)
                    path.append((target, lowest[target], len(unassigned), iter(successors[target])))
                    unassigned.append(target)
                    break
                lowest[node] = min(lowest[node], lowest[target])
            else:
                if number % 1024 == 0:
                    limits.check()
                path.pop()
                if lowest[node] < number:
                    parent = path[-1][0]
                    lowest[parent] = min(lowest[parent], lowest[node])
                    continue
                members = unassigned[height:]
                del unassigned[height:]
                lowest.update(dict.fromkeys(members, _FINISHED))
                if len(members) > 1:
                    component.update(dict.fromkeys(members, node))
    return component
