"""Asks a running copy what its containers are, and whether it is whole."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from redquake_core.text import printable
from redquake_reference.link import Link
from redquake_reference.wire import Error, Plain
from redquake_worlds.compose.deployment import Deployment
from redquake_worlds.options import PASSWORD_VARIABLE
from redquake_worlds.process.programs import NotYet
from redquake_worlds.process.programs.resp import info_fields, server_title
from redquake_worlds.systems.sharded import CLUSTER, PROXY
from redquake_worlds.world import Address, WorldError

_ASKING_S = 3.0
_POLL_S = 0.25
_SILENT_S = 20.0  # a container that speaks no RESP by then is taken for an app
_DIALS = 6  # a proxy may send each connection elsewhere, until it has checked its servers
_BUS_OFFSET = 10_000
_LAST_LINES = 3
_SETTINGS = (
    "appendonly",
    "appendfsync",
    "save",
    "min-replicas-to-write",
    "min-replicas-max-lag",
    "maxmemory-policy",
)
_OF_A_CLUSTER = ("cluster-node-timeout", "cluster-require-full-coverage")
_OF_A_SENTINEL = ("down-after-milliseconds", "failover-timeout", "quorum")


@dataclass(frozen=True)
class Endpoint:
    """A container's port that speaks RESP."""

    port: int
    program: str  # "server", "sentinel", `CLUSTER` or `PROXY`
    password: str | None = field(repr=False)


@dataclass
class Status:
    """What a node says of itself."""

    title: str = ""  # such as "Redis 7.0.15"
    follows: str | None = None  # the container that it replicates, or watches
    first_slot: int | None = None
    service: str = ""
    settings: dict[str, str] = field(default_factory=dict)


class Survey:
    def __init__(
        self, deployment: Deployment, entry: tuple[str, int], known: Mapping[str, Endpoint]
    ) -> None:
        """`known` is what an earlier copy had. With none, it is found out."""
        self._deployment = deployment
        self._entry, self._entry_port = entry
        self._is_first = not known
        self.endpoints = dict(known)
        self.statuses: dict[str, Status] = {}
        self.lacks = "nothing was asked"  # why it is not whole

    def address(self, name: str) -> Address:
        return self._deployment.sidecars[name].hosts[0], self.endpoints[name].port

    def container_at(self, host: str, port: int) -> str | None:
        sidecars = self._deployment.sidecars
        at_port = (name for name, each in self.endpoints.items() if each.port == port)
        return next((name for name in at_port if host in sidecars[name].names), None)

    async def until_ready(self) -> None:
        """For a story to begin. The caller sets the limit."""
        began_s = time.monotonic()
        while True:
            try:
                if self._is_first:
                    await self._discover(waits=time.monotonic() < began_s + _SILENT_S)
                await self._check_whole()
                await self._check_writes()
                return
            except NotYet as reason:
                self.lacks = str(reason)
            await asyncio.to_thread(self._check_running)
            await asyncio.sleep(_POLL_S)

    async def until_whole(self) -> None:
        """After faults. A server that clients dial by name may have been demoted for good."""
        while True:
            with suppress(NotYet):
                await self._check_whole()
                if self.endpoints[self._entry].program != "server":
                    await self._check_writes()
                return
            await asyncio.sleep(_POLL_S)

    def last_output(self, names: Iterable[str]) -> str:
        def of(name: str) -> str:
            lines = [line for line in self._deployment.log(name).splitlines() if line.strip()]
            return f"{name}: {printable(' | '.join(lines[-_LAST_LINES:])) or '(none)'}"

        return "; ".join(map(of, names))

    @asynccontextmanager
    async def link(self, name: str) -> AsyncIterator[Link]:
        """Logged in. Silence or a lost connection raises `NotYet`."""
        async with _linked(name, self.address(name)) as link:
            if password := self.endpoints[name].password:
                await link.call(b"AUTH", password.encode())
            yield link

    def _check_running(self) -> None:
        for name in {self._entry, *self.endpoints}:
            if not (state := self._deployment.state(name))["Running"]:
                raise WorldError(
                    f"in the private copy of the stack, {name} ended with exit status "
                    f"{state['ExitCode']}. Its last output: {self.last_output([name])}"
                )

    async def _discover(self, *, waits: bool) -> None:
        awaited = []
        for name, sidecar in self._deployment.sidecars.items():
            if name in self.endpoints or not sidecar.hosts:
                continue
            ports = [self._entry_port] if name == self._entry else sidecar.listening()
            ports = [port for port in ports if port - _BUS_OFFSET not in ports]
            found = await asyncio.gather(*(self._identify(name, port) for port in ports))
            if endpoints := sorted(filter(None, found), key=lambda each: each.program == PROXY):
                self.endpoints[name] = endpoints[0]
                if len(endpoints) > 1 and endpoints[1].program != PROXY:
                    raise WorldError(f"{name} runs several servers; faults need one a container")
            elif self._deployment.state(name)["Running"]:
                awaited.append(name)
        if self._entry not in self.endpoints:
            ports = self._deployment.sidecars[self._entry].listening()
            is_elsewhere = ports and self._entry_port not in ports and not waits
            raise (WorldError if is_elsewhere else NotYet)(
                f"{self._entry} did not answer PING, without TLS, at port {self._entry_port} "
                f"(it listens at {', '.join(map(str, ports)) or 'no port'})"
            )
        if waits and awaited:
            raise NotYet(f"{awaited[0]} may yet start a server")

    async def _identify(self, name: str, port: int) -> Endpoint | None:
        """None if it has not answered in RESP. A proxy does not, until it has a server."""
        with suppress(NotYet):
            async with _linked(name, (self._deployment.sidecars[name].hosts[0], port)) as link:
                password = await self._log_in(name, link)
                return Endpoint(port, await _program_at(link, port), password)
        return None

    async def _log_in(self, name: str, link: Link) -> str | None:
        reply = await _ask(link, "PING")
        if isinstance(reply, Error) and reply.code == "DENIED":
            raise WorldError(f"{name} is in protected mode, so no other container can use it")
        if not (isinstance(reply, Error) and reply.code == "NOAUTH"):
            if reply == b"PONG":
                return None
            raise NotYet
        for password in self._deployment.source.passwords:
            if await _ask(link, "AUTH", password) == b"OK":
                return password
        raise WorldError(
            f"{name} wants a password for its default user, and none in the stack's files fits; "
            f"give it in {PASSWORD_VARIABLE}"
        )

    async def _check_whole(self) -> None:
        servers = [
            name for name, each in self.endpoints.items() if each.program in ("server", CLUSTER)
        ]
        statuses = {name: await self._status_of_server(name) for name in servers}
        sentinels = [name for name, each in self.endpoints.items() if each.program == "sentinel"]
        for name in sentinels:
            statuses[name] = await self._status_of_sentinel(name, statuses, sentinels)
        self.statuses = {name: statuses.get(name, Status()) for name in self.endpoints}

    async def _status_of_server(self, name: str) -> Status:
        async with self.link(name) as link:
            info = info_fields(await _ask(link, "INFO"))
            status = Status(server_title(info))
            if info.get("loading", "0") != "0" or not info:
                raise NotYet(f"{name} is loading")
            if "master_host" in info:
                primary = info["master_host"], int(info["master_port"])
                status.follows = self.container_at(*primary)
                if info.get("master_link_status") != "up" or status.follows is None:
                    raise NotYet(f"{name} has no link to its primary at {primary[0]}:{primary[1]}")
            if any(re.fullmatch(r"slave\d+", k) and "online" not in v for k, v in info.items()):
                raise NotYet(f"{name} is still sending its data to a replica")
            is_member = self.endpoints[name].program == CLUSTER
            if is_member:
                status.first_slot = await self._first_slot(name, link)
            for setting in (*_SETTINGS, *_OF_A_CLUSTER * is_member):
                status.settings |= _fields(await _ask(link, "CONFIG", "GET", setting))
        return status

    async def _first_slot(self, name: str, link: Link) -> int | None:
        state = await _ask(link, "CLUSTER", "INFO")
        if not (isinstance(state, bytes) and b"cluster_state:ok" in state):
            raise NotYet(f"{name} says that the cluster is down; some service must create it")
        if not isinstance(nodes := await _ask(link, "CLUSTER", "NODES"), bytes):
            raise NotYet(f"{name} does not answer CLUSTER NODES")
        lines = [line.split() for line in nodes.decode("latin-1").splitlines() if line]
        if any("fail" in line[2] or "handshake" in line[2] for line in lines):
            raise NotYet(f"{name} does not yet reach every node of the cluster")
        if idle := [line[1] for line in lines if "master" in line[2] and not line[8:]]:
            raise NotYet(f"{name} takes {idle[0]} for neither a replica nor a primary with slots")
        slots = next(line for line in lines if "myself" in line[2])[8:]
        return min((int(each.partition("-")[0]) for each in slots if each[0] != "["), default=None)

    async def _status_of_sentinel(
        self, name: str, statuses: Mapping[str, Status], sentinels: Sequence[str]
    ) -> Status:
        async with self.link(name) as link:
            watched = sorted(
                _rows(await _ask(link, "SENTINEL", "MASTERS")), key=lambda r: r["name"]
            )
            if not watched:
                raise NotYet(f"{name} watches no primary")
            primary = watched[0]
            replicas = _rows(await _ask(link, "SENTINEL", "SLAVES", primary["name"]))
            peers = _rows(await _ask(link, "SENTINEL", "SENTINELS", primary["name"]))
            is_tilted = info_fields(await _ask(link, "INFO")).get("sentinel_tilt") == "1"

        def healthy(rows: Iterable[Mapping[str, str]], flags: str) -> set[str | None]:
            well = (r for r in rows if r["flags"] == flags and r.get("master-link-status") != "err")
            return {self.container_at(row["ip"], int(row["port"])) for row in well} - {None}

        follows = next(iter(healthy([primary], "master")), None)
        if follows is None or follows not in statuses or statuses[follows].follows is not None:
            raise NotYet(f"{name} reaches no primary at {primary['ip']}:{primary['port']}")
        theirs = {k for k, v in statuses.items() if v.follows == follows and k not in sentinels}
        # One that it knows and that does not follow is an old primary, yet to be demoted.
        known = {self.container_at(row["ip"], int(row["port"])) for row in replicas}
        if missing := (theirs | known) - (theirs & healthy(replicas, "slave")) - {None, follows}:
            raise NotYet(f"{name} does not see {min(map(str, missing))} as a working replica")
        if unreached := {*sentinels} - {name} - healthy(peers, "sentinel"):
            raise NotYet(f"{name} does not reach the sentinel {min(unreached)}")
        if is_tilted:
            raise NotYet(f"{name} is in TILT mode")
        settings = {key: primary[key] for key in _OF_A_SENTINEL if key in primary}
        return Status(follows=follows, service=primary["name"], settings=settings)

    async def _check_writes(self) -> None:
        entry = self._entry
        if self.endpoints[entry].program == "sentinel":
            entry = self.statuses[entry].follows or entry
        for _ in range(_DIALS):
            async with self.link(entry) as link:
                reply = await _ask(link, "DEL", "redquake:ready")
            if isinstance(reply, Error) and reply.code != "MOVED":
                raise NotYet(f"{entry} takes no write: {printable(reply.message)}")


@asynccontextmanager
async def _linked(name: str, address: Address) -> AsyncIterator[Link]:
    try:
        async with asyncio.timeout(_ASKING_S):
            link = await Link.open(address)
            try:
                yield link
            finally:
                link.close()
    except OSError:
        raise NotYet(f"{name} does not answer at port {address[1]}") from None


async def _program_at(link: Link, port: int) -> str:
    try:
        info, clients = info_fields(await _ask(link, "INFO")), await _ask(link, "CLIENT", "LIST")
    except ConnectionError:  # as twemproxy hangs up on what it lacks
        return PROXY
    # A proxy may pass both on, but the server then sees the proxy's address and not ours.
    if isinstance(clients, bytes):
        is_direct = "addr={}:{} ".format(*link.local_address).encode() in clients
    else:
        is_direct = info.get("tcp_port") == str(port)
    mode = info.get("redis_mode") or info.get("server_mode", "")
    return PROXY if not is_direct else mode if mode in ("sentinel", CLUSTER) else "server"


def _ask(link: Link, *words: str) -> asyncio.Future[Plain]:
    return link.call(*(word.encode("utf-8", "surrogateescape") for word in words))


def _fields(reply: Plain) -> dict[str, str]:
    words = [each.decode(errors="replace") for each in reply] if isinstance(reply, list) else []
    return dict(zip(words[::2], words[1::2], strict=True))


def _rows(reply: Plain) -> list[dict[str, str]]:
    return list(map(_fields, reply)) if isinstance(reply, list) else []
