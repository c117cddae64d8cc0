"""`redquake serve sentinel`: a primary, two replicas and three sentinels, each a process."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from redquake_core.errors import UsageError
from redquake_core.host import RealHost
from redquake_reference.address import EVERY_ADDRESS, Address
from redquake_reference.engine.config import Config
from redquake_reference.launch import Member, Stop, as_usage_error, run_system, system_ports, url
from redquake_reference.sentinel import Sentinel, Service, Settings
from redquake_reference.server import Server
from redquake_reference.storage import RealDisk
from redquake_reference.storage.role import RoleFile
from redquake_reference.storage.store import DATA_FILE

SERVICE = "mymaster"

_SENTINELS = _SERVERS = 3


def serve_sentinels(address: str, port: int, folder: Path | None, config: Config) -> None:
    if address in EVERY_ADDRESS:
        raise UsageError("sentinels hand out addresses, so --bind must be one that clients reach")
    password = config.password
    settings = Settings(password=password, data_password=password, profile=config.profile)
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
        labels = {server: f"server-{number}" for number, server in enumerate(servers, 1)}
        follows = {server: None if server == servers[0] else servers[0] for server in servers}
        if folder is not None:
            _refuse_an_emptied_primary({each: folder / labels[each] for each in servers}, follows)
        members = [
            Member(label, server[1], partial(make_server, label, follows[server]))
            for server, label in labels.items()
        ]
        # Port N opens last, so whoever waits for it finds the whole system up.
        for number, own in reversed(list(enumerate(sentinels, 1))):
            others = tuple(each for each in sentinels if each != own)
            label, service = f"sentinel-{number}", Service(SERVICE, servers[0], servers[1:], others)
            members.append(Member(label, own[1], partial(make_sentinel, label, service)))
        first = servers[0] if folder is None else _kept_primary(folder / "sentinel-1", servers[0])
        where = f"Service {SERVICE}: ask {url(*sentinels[0])}. Its primary is now {url(*first)}"
        run_system(members, address, where)


def _refuse_an_emptied_primary(
    homes: Mapping[Address, Path], first_follows: Mapping[Address, Address | None]
) -> None:
    """Its replicas would copy it, and so erase the last copies of the data."""
    for server, home in homes.items():
        with as_usage_error(f"cannot keep data in {home}"), closing(RealDisk(home)) as disk:
            primary = RoleFile(disk, first_follows[server]).read()
            if primary is None or primary not in homes or DATA_FILE not in disk.names():
                continue
            if not (lost := homes[primary] / DATA_FILE).exists():
                raise UsageError(
                    f"the primary's {lost} is gone, and starting would erase its replicas too; "
                    f"copy {home / DATA_FILE} there to go on from that"
                )


def _kept_primary(folder: Path, default: Address) -> Address:
    with closing(RealDisk(folder)) as disk:
        services = Sentinel(RealHost(), (), disk=disk).first_services
    return next((service.primary for service in services if service.name == SERVICE), default)
