"""ZooKeeper, as Debian and Ubuntu install it."""

import asyncio
import os
import shutil
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from redquake_worlds.process.backend import Launch, Port
from redquake_worlds.process.programs import Claim, NotYet, Program, Software
from redquake_worlds.systems import System
from redquake_worlds.systems.zookeeper import ZOOKEEPER
from redquake_worlds.world import Address

_JARS = (Path("/usr/share/java/zookeeper.jar"), Path("/usr/share/java/slf4j-simple.jar"))
_OWN_HOST = "127.0.0.2"
_JAVA_OPTIONS = (
    *("-Xmx96m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),  # for a quick start
    "-XX:-UsePerfData",  # which a killed process would leave in /tmp
    "-Djava.net.preferIPv4Stack=true",
    "-Djdk.net.hosts.file=hosts",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.showThreadName=false",
    "-Dorg.slf4j.simpleLogger.showShortLogName=true",
    "-Dorg.slf4j.simpleLogger.log.org.apache.zookeeper.server.NIOServerCnxn=warn",  # our questions
)


class ZooKeeper(Program):
    """A node tells its peers to call back where it listens, which would be past the relays.

    So nodes go by name. A node's own name means another loopback address to itself than to the
    others, and it listens there, with the port numbers that the relays have.
    """

    poll_s = 0.15

    def listens_at(self, port: Port) -> Address:
        return _OWN_HOST, port.public[1]

    def launch(self) -> Launch:
        plan = self.plan
        members = plan.system.running(ZOOKEEPER)
        settings = {
            **plan.node.settings,
            "dataDir": "./data",
            "preAllocSize": "64",
            "clientPortAddress": _OWN_HOST,
            "clientPort": plan.port.public[1],
            "admin.enableServer": "false",  # it would listen on every address
            "4lw.commands.whitelist": "srvr",
        }
        hosts = []
        for number, name in enumerate(members, 1):
            clients, quorum, election = (port.public for port in plan.ports[name])
            settings[f"server.{number}"] = f"{name}:{quorum[1]}:{election[1]}"
            hosts.append(f"{_OWN_HOST if name == plan.node.name else clients[0]} {name}\n")
        main = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
        return Launch(
            ["java", *_JAVA_OPTIONS, "-cp", os.pathsep.join(map(str, _JARS)), main, "./zoo.cfg"],
            {
                "zoo.cfg": "".join(f"{name}={value}\n" for name, value in settings.items()),
                "data/myid": str(members.index(plan.node.name) + 1),
                "hosts": "".join(hosts),
            },
        )

    async def ping(self) -> None:
        await self._status()

    async def identify(self) -> str:
        version = (await self._status()).get("Zookeeper version", "")
        return f"ZooKeeper {version.partition('-')[0]}".strip()

    async def is_ready(self) -> bool:
        return "Mode" in await self._status()

    async def leader(self) -> Claim | None:
        status = await self._status()
        if status.get("Mode") != "leader":
            return None
        return int(status["Zxid"], 16) >> 32, self.plan.node.name

    async def _status(self) -> dict[str, str]:
        """Empty while it has no quorum."""
        try:
            reader, writer = await asyncio.open_connection(*self.listens_at(self.plan.port))
            with closing(writer):
                writer.write(b"srvr")
                lines = (await reader.read()).decode("latin-1").splitlines()
        except OSError:
            raise NotYet from None
        return dict(line.split(": ", 1) for line in lines if ": " in line)


def _cannot_run(system: System) -> str | None:
    if not (shutil.which("java") and all(jar.exists() for jar in _JARS)):
        return "ZooKeeper is not installed; on Debian or Ubuntu: apt install zookeeper"
    if find_spec("kazoo") is None:
        return "ZooKeeper's client is not installed: pip install kazoo"
    return None


SOFTWARE = Software(ZooKeeper, port_count=3, weight=4, cannot_run=_cannot_run)
