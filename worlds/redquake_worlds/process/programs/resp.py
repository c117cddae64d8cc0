"""Nodes that speak RESP. Ours and real ones are asked the same questions."""

from collections.abc import Mapping

from redquake_core.text import printable
from redquake_reference.link import Link
from redquake_reference.wire import Error, Plain
from redquake_worlds.process.programs import Claim, NotYet, Program

_FIELDS_BEFORE_SLOTS = 8  # in a line of CLUSTER NODES


def info_fields(reply: object) -> dict[str, str]:
    """Of a reply to INFO. An error has none."""
    lines = reply.decode("latin-1").splitlines() if isinstance(reply, bytes) else []
    return dict(line.split(":", 1) for line in lines if ":" in line)


def server_title(info: Mapping[str, str]) -> str:
    """Such as "Valkey 8.0.1", though that gives a version of Redis too. Empty if it gives none."""
    for maker in (info.get("server_name", "redis"), "redis"):
        if version := info.get(f"{maker}_version"):
            return printable(f"{maker.capitalize()} {version}")
    return ""


class RespProgram(Program):
    _link: Link | None = None

    async def ask(self, *words: str) -> Plain:
        """An error reply is a value."""
        try:
            if self._link is None or not self._link.is_open:
                link = await Link.open(self.plan.port.private)
                if self._link is not None and self._link.is_open:  # another task was quicker
                    link.close()
                else:
                    self._link = link
            link = self._link
            reply = await link.call(*(word.encode() for word in words))
        except OSError:
            raise NotYet from None
        if isinstance(reply, Error):  # some servers hang up after one
            link.close()
        return reply

    async def ping(self) -> None:
        # The first may be served early in a turn of the node's loop, but then that turn is over.
        for _ in range(3):
            reply = await self.ask("PING")
            if isinstance(reply, Error) and reply.code == "LOADING":
                raise NotYet

    async def is_ready(self) -> bool:
        node, system = self.plan.node, self.plan.system
        if node.program == "cluster" and node.name not in self._spares():
            state = await self.ask("CLUSTER", "INFO")
            if not (isinstance(state, bytes) and b"cluster_state:ok" in state):
                return False
        if node.follows is None:
            return True
        if node.program != "sentinel":
            replication = info_fields(await self.ask("INFO", "replication"))
            return replication.get("master_link_status") == "up"
        replicas = await self._sentinel("REPLICAS")
        peers = await self._sentinel("SENTINELS")
        linked = [each for each in replicas if each.get(b"master-link-status") == b"ok"]
        return len(linked) == len(system.replicas_of(node.follows)) and all(
            each.get(b"flags") == b"sentinel" for each in peers
        )

    async def leader(self) -> Claim | None:
        match self.plan.node.program:
            case "sentinel":
                return await self._primary_of_sentinel()
            case "cluster":
                return await self._own_epoch_if_primary()
            case "locks":
                match await self.ask("ROLE"):
                    case [b"leader", int(term), *_]:
                        return term, self.plan.node.name
        return None

    async def wall_clock_ms(self) -> float | None:
        match await self.ask("TIME"):
            case [bytes(seconds), bytes(microseconds)]:
                return int(seconds) * 1000 + int(microseconds) / 1000
        return None

    def close(self) -> None:
        if self._link is not None:
            self._link.close()

    def _spares(self) -> list[str]:
        return [node for shard in self.plan.system.shards if shard.spare for node in shard.nodes]

    async def _sentinel(self, question: str) -> list[dict[bytes, bytes]]:
        reply = await self.ask("SENTINEL", question, self.plan.system.service)
        if not isinstance(reply, list):
            raise NotYet
        instances = [reply] if question == "MASTER" else reply
        return [dict(zip(each[::2], each[1::2], strict=True)) for each in instances]

    async def _primary_of_sentinel(self) -> Claim | None:
        """The epoch is read first, so that a failover in between gives no false news."""
        [primary] = await self._sentinel("MASTER")
        match await self.ask("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.plan.system.service):
            case [bytes(host), bytes(port)] if name := self._node_at(host.decode(), int(port)):
                return int(primary[b"config-epoch"]), name
        return None

    def _node_at(self, host: str, port: int) -> str | None:
        """By the address that it announces."""
        at = (name for name, ports in self.plan.ports.items() if ports[0].public == (host, port))
        return next(at, None)

    async def _own_epoch_if_primary(self) -> Claim | None:
        reply = await self.ask("CLUSTER", "NODES")
        for line in reply.splitlines() if isinstance(reply, bytes) else ():
            if b" myself,master" in line and len(fields := line.split()) > _FIELDS_BEFORE_SLOTS:
                return int(fields[6]), self.plan.node.name
        return None
