"""A server that a scenario starts by a command of its own. It may speak any protocol."""

import asyncio
import shlex
import shutil
import subprocess
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from pathlib import Path
from struct import pack

from redquake_worlds.options import environment_without_password
from redquake_worlds.process.backend import Launch
from redquake_worlds.process.programs import NotYet, Program, Software
from redquake_worlds.systems import System
from redquake_worlds.world import WorldError

_PORTS = ("{port}", "{port2}", "{port3}", "{port4}")
_READY_LIMIT_S = 10
_LISTENING = "0A"  # as a state in /proc/net/tcp


class OwnServer(Program):
    poll_s = 0.5

    def launch(self) -> Launch:
        return Launch(self._words("command"))

    async def ping(self) -> None:
        try:
            _, writer = await asyncio.open_connection(*self.plan.port.private)
        except OSError:
            raise NotYet from None
        writer.close()

    async def set_up(self) -> None:
        ports = {port.private[1] for port in self.plan.ports[self.plan.node.name]}
        if exposed := ports & _ports_open_to_others():
            raise WorldError(
                f"the server listens on every address, at port {min(exposed)}; "
                "have it bind only {host}, which is loopback"
            )
        if (ready := self._words("ready")) and not await asyncio.to_thread(_succeeds, ready):
            raise NotYet

    def _words(self, setting: str) -> list[str]:
        line = self.plan.node.settings[setting].replace("{host}", self.plan.port.private[0])
        for name, port in zip(_PORTS, self.plan.ports[self.plan.node.name], strict=True):
            line = line.replace(name, str(port.private[1]))
        return shlex.split(line)


def _succeeds(command: list[str]) -> bool:
    with suppress(subprocess.TimeoutExpired):
        env = environment_without_password()
        ended = subprocess.run(
            command, input=b"", capture_output=True, env=env, timeout=_READY_LIMIT_S, check=False
        )
        return ended.returncode == 0
    return False


def _ports_open_to_others() -> set[int]:
    ports = set()
    for table in Path("/proc/net").glob("tcp*"):
        for _, local, _, state, *_ in map(str.split, table.read_text().splitlines()[1:]):
            if state == _LISTENING:
                host, port = local.split(":")
                words = (int(host[at : at + 8], 16) for at in range(0, len(host), 8))
                address = ip_address(b"".join(pack("=I", word) for word in words))
                mapped = address.ipv4_mapped if isinstance(address, IPv6Address) else None
                if not (mapped or address).is_loopback:
                    ports.add(int(port, 16))
    return ports


def _cannot_run(system: System) -> str | None:
    for line in system.nodes[0].settings.values():
        for program in shlex.split(line)[:1]:
            if not shutil.which(program):
                return f"cannot run {program}: there is no such program, or it is not executable"
    return None


SOFTWARE = Software(OwnServer, port_count=len(_PORTS), weight=7, cannot_run=_cannot_run)
