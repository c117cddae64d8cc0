"""`redquake serve sentinel`: a primary, two replicas and three sentinels, each a process."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from redquake_core.errors import UsageError
from redquake_core.host import RealHost
from redquake_reference.address import EVERY_ADDRESS, Address
from redquake_reference.engine.config import Config
from redquake_reference.launch import Member, Stop, run_system, system_ports, url
from redquake_reference.sentinel import Sentinel, Service, Settings
from redquake_reference.server import Server
from redquake_reference.storage import RealDisk

SERVICE = "mymaster"

_SENTINELS = _SERVERS = 3


def serve_sentinels(address: str, port: int, folder: Path | None, config: Config) -> None:
    if address in EVERY_ADDRESS:
        raise UsageError("sentinels hand out addresses, so --bind must be one that clients reach")
    password = config.password
    settings = Settings(password=password, data_password=password)
    config = replace(config, primary_password=password, announce_ip=address)

    def disk(label: str) -> RealDisk | None:
        return None if folder is None else RealDisk(folder / label)

    def make_server(label: str, primary: Address | None, stop: Stop) -> Server:
        return Server(RealHost(), replace(config, replica_of=primary), disk(label), stop)

    def make_sentinel(label: str, service: Service, stop: Stop) -> Sentinel:
        return Sentinel(RealHost(), [service], settings, disk(label), stop)

    with system_ports("sentinel", address, port, _SENTINELS + _SERVERS, folder) as ports:
        addresses = tuple((address, each) for each in ports)
        sentinels, servers = addresses[:_SENTINELS], addresses[_SENTINELS:]
        members = []
        for number, server in enumerate(servers, 1):
            label, primary = f"server-{number}", None if number == 1 else servers[0]
            members.append(Member(label, server[1], partial(make_server, label, primary)))
        # Port N opens last, so whoever waits for it finds the whole system up.
        for number, own in reversed(list(enumerate(sentinels, 1))):
            others = tuple(each for each in sentinels if each != own)
            label, service = f"sentinel-{number}", Service(SERVICE, servers[0], servers[1:], others)
            members.append(Member(label, own[1], partial(make_sentinel, label, service)))
        first = servers[0] if folder is None else _kept_primary(folder / "sentinel-1", servers[0])
        where = f"Service {SERVICE}: ask {url(*sentinels[0])}. Its primary is now {url(*first)}"
        run_system(members, address, where)


def _kept_primary(folder: Path, default: Address) -> Address:
    with closing(RealDisk(folder)) as disk:
        services = Sentinel(RealHost(), (), disk=disk).first_services
    return next((service.primary for service in services if service.name == SERVICE), default)
