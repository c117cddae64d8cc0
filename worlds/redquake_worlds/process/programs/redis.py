"""Redis, Valkey, or any program that takes their settings: a server, a sentinel, a cluster node."""

import hashlib
from collections.abc import Iterator
from ipaddress import ip_address
from itertools import chain
from pathlib import PurePath

from redquake_reference.wire import Error
from redquake_worlds.process.backend import Launch
from redquake_worlds.process.programs import Plan
from redquake_worlds.process.programs.resp import RespProgram, info_fields, server_title
from redquake_worlds.systems import SERVICE
from redquake_worlds.world import WorldError

_CONFIG = "node.conf"

# A real sentinel needs up to a second more than ours to see that a promotion has worked. It is
# made quicker to begin, so that a failover takes about as long as in the story that it is to run.
_QUICK_DOWN_AFTER_MS = "200"
# A long ask period keeps two from standing at once: the last to notice then hears first.
# `ping-period` stays: a replica that has not reported within five of them is never promoted.
_PERIODS_MS = {"ask-period": 500, "info-period": 200, "publish-period": 250}

_Line = tuple[object, ...]


class _Redis(RespProgram):
    def __init__(self, executable: str, plan: Plan) -> None:
        super().__init__(plan)
        self._executable = executable

    async def identify(self) -> str:
        name = PurePath(self._executable).name
        if not (told := server_title(info_fields(await self.ask("INFO", "server")))):
            return name
        return told if told.split()[0].lower() in name.lower() else f"{name} (as {told})"

    def _listening(self) -> list[_Line]:
        host, port = self.plan.port.private
        lines: list[_Line] = [("port", port), ("bind", host)]
        if not ip_address(host).is_loopback:  # a container's, on a network of its own
            lines.append(("protected-mode", "no"))
        return lines

    def _public(self, node: str) -> _Line:
        return self.plan.ports[node][0].public

    def _from_file(self, lines: list[_Line], *options: str) -> Launch:
        text = "".join(" ".join(str(word) or '""' for word in line) + "\n" for line in lines)
        return Launch([self._executable, f"./{_CONFIG}", *options], {_CONFIG: text})


class RedisServer(_Redis):
    """It is given no setting that its system does not need, so that more programs will do."""

    def launch(self) -> Launch:
        lines = [*self._listening(), ("save", ""), *self._place_in_system()]
        lines += self.plan.node.settings.items()
        if self.plan.system.running("sentinel"):  # they have it write its new role there
            return self._from_file(lines)
        words = (word for name, *values in lines for word in (f"--{name}", *map(str, values)))
        return Launch([self._executable, *words])

    async def set_up(self) -> None:
        """A program that ignores a setting would be blamed for what the setting prevents."""
        for name, wanted in self.plan.node.settings.items():
            match await self.ask("CONFIG", "GET", name):
                case [_, bytes(value)] if value != wanted.encode():
                    raise WorldError(
                        f"{self._executable} ignored the setting `{name} {wanted}`, which "
                        f"{self.plan.system.description} needs"
                    )

    def _place_in_system(self) -> Iterator[_Line]:
        node, system = self.plan.node, self.plan.system
        host, port = self.plan.port.public
        if any(each.follows for each in system.nodes):
            yield from (("repl-diskless-sync-delay", 0), ("hz", 50))
            yield from (("replica-announce-ip", host), ("replica-announce-port", port))
        if node.program == "cluster":
            bus = self.plan.ports[node.name][1]
            yield from (("cluster-enabled", "yes"), ("cluster-port", bus.private[1]))
            yield from (("cluster-announce-ip", host), ("cluster-announce-port", port))
            yield "cluster-announce-bus-port", bus.public[1]
        elif node.follows:
            yield "replicaof", *self._public(node.follows)


class RedisSentinel(_Redis):
    """It starts out knowing its peers and the replicas, which it would take seconds to find."""

    def launch(self) -> Launch:
        node, system = self.plan.node, self.plan.system
        assert node.follows is not None
        host, port = self.plan.port.public
        peers = (name for name in system.running("sentinel") if name != node.name)
        replicas = (each.name for each in system.replicas_of(node.follows))
        lines: list[_Line] = [
            ("myid", _id_of(node.name)),
            ("announce-ip", host),
            ("announce-port", port),
            ("monitor", SERVICE, *self._public(node.follows), node.settings["quorum"]),
            ("down-after-milliseconds", SERVICE, self._down_after_ms()),
            ("failover-timeout", SERVICE, node.settings["failover-timeout"]),
            *(("known-replica", SERVICE, *self._public(name)) for name in replicas),
            *(("known-sentinel", SERVICE, *self._public(name), _id_of(name)) for name in peers),
        ]
        own = [("sentinel", *line) for line in lines]
        return self._from_file([*self._listening(), *own], "--sentinel")

    async def set_up(self) -> None:
        periods = {**_PERIODS_MS, "tilt-period": self.plan.node.settings["tilt-period"]}
        reply = await self.ask("SENTINEL", "DEBUG", *map(str, chain(*periods.items())))
        if isinstance(reply, Error):
            raise WorldError(
                f"{self._executable} cannot be a sentinel here: SENTINEL DEBUG, which came with "
                f"Redis 7.0, gave {reply.message}"
            )

    def _down_after_ms(self) -> str:
        """The last is left slower. If all stood for election at once, none would win."""
        node = self.plan.node
        is_last = node.name == self.plan.system.running("sentinel")[-1]
        return node.settings["down-after-milliseconds"] if is_last else _QUICK_DOWN_AFTER_MS


def _id_of(sentinel: str) -> str:
    return hashlib.sha1(sentinel.encode(), usedforsecurity=False).hexdigest()
