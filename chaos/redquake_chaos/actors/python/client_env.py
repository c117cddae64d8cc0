"""What a user's factory is told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from redquake_chaos.actors.python.plain import plain
from redquake_core.errors import UsageError
from redquake_worlds.systems import System
from redquake_worlds.systems.redis import SERVICE
from redquake_worlds.systems.sharded import CLUSTER, PROXY
from redquake_worlds.world import Address


@dataclass(frozen=True)
class ClientEnv:
    """Where the system is, for one client."""

    client: int  # from 0
    addresses: list[Address]  # of the servers, the first primary first; or of the proxy
    sentinels: list[Address]
    _on_effect: Callable[[str, object], None] = field(repr=False)
    service: str = SERVICE  # the name by which the sentinels know their primary
    run: str = "sim"  # the same for all clients of a run; in a real world, new for each run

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

    def record(self, kind: str, value: object = None) -> None:
        """Note an effect outside Redis, such as a charge. It stays even if this client crashes."""
        if not isinstance(kind, str):
            raise TypeError('env.record takes a kind, then a value: env.record("charge", order)')
        self._on_effect(kind, plain(value))

    def _first_address(self) -> Address:
        if not self.addresses:
            raise UsageError('system="none" starts no server, so `env` has no address')
        return self.addresses[0]


def client_env(
    client: int,
    system: System,
    addresses: Mapping[str, Address],
    on_effect: Callable[[str, object], None],
) -> ClientEnv:
    entries = system.running(PROXY) or system.running(CLUSTER) or system.running("server")
    sentinels = [addresses[name] for name in system.running("sentinel")]
    return ClientEnv(client, [addresses[name] for name in entries], sentinels, on_effect)
