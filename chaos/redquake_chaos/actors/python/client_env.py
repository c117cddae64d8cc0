"""What a user's factory is told."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from redquake_chaos.actors.python import link
from redquake_chaos.actors.python.sharing import SharedProxy
from redquake_core.errors import UsageError
from redquake_worlds.systems import SERVICE, System
from redquake_worlds.systems.own import OWN_SERVER
from redquake_worlds.systems.sharded import CLUSTER, PROXY
from redquake_worlds.world import Address

PLACEHOLDER_HOST = "no-server-outside-a-story.invalid."


@dataclass(frozen=True)
class ClientEnv:
    """Where the system is, for one client."""

    client: int  # from 0
    addresses: list[Address]  # of the servers, the first primary first; or of the proxy
    sentinels: list[Address]
    run: str  # the same for all clients of a run; in a real world, new for each run
    dir: Path  # the same for all clients of a run, and empty at its start
    service: str = SERVICE  # the name by which the sentinels know their primary

    record = staticmethod(link.record)

    @property
    def shared(self) -> Any:
        """Calls the methods of the one object that the scenario's `shared=` made."""
        return SharedProxy()

    @property
    def urls(self) -> list[str]:
        return [f"redis://{host}:{port}" for host, port in self.addresses]

    @property
    def url(self) -> str:
        return f"redis://{self.host}:{self.port}"

    @property
    def host(self) -> str:
        return self._first_address()[0]

    @property
    def port(self) -> int:
        return self._first_address()[1]

    def variables(self) -> dict[str, str]:
        """The same for its environment, where a module can read it as it is imported."""
        variables = {"REDQUAKE_CLIENT": str(self.client), "REDQUAKE_DIR": str(self.dir)}
        if not self.addresses:
            return variables
        return variables | {
            "REDIS_URL": self.url,
            "REDIS_HOST": self.host,
            "REDIS_PORT": str(self.port),
            "REDIS_URLS": ",".join(self.urls),
            "REDIS_SENTINELS": ",".join(f"{host}:{port}" for host, port in self.sentinels),
            "REDIS_SERVICE": self.service,
        }

    def _first_address(self) -> Address:
        if not self.addresses:
            raise UsageError('system="none" starts no server, so `env` has no address')
        return self.addresses[0]


def placeholder_variables() -> dict[str, str]:
    """For a module that reads them in redquake's own process, where there is no server."""
    nowhere = [(PLACEHOLDER_HOST, 6379)]
    return ClientEnv(0, nowhere, nowhere, "", Path(os.devnull)).variables()


def client_env(
    client: int, system: System, addresses: Mapping[str, Address], run: str, folder: Path
) -> ClientEnv:
    has_front = system.entry in system.running(PROXY) or PROXY in addresses
    programs = (*[PROXY] * has_front, CLUSTER, "server", OWN_SERVER)
    entries = next(filter(None, map(system.running, programs)), ())
    sentinels = [addresses[name] for name in system.running("sentinel")]
    servers = [addresses[name] for name in entries]
    return ClientEnv(client, servers, sentinels, run, folder, system.service)
