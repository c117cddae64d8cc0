"""`redquake serve proxy`: a proxy over given backends, or with a process for each of its shards."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from redquake_core.errors import UsageError
from redquake_core.host import RealHost
from redquake_core.text import counted
from redquake_reference.engine.config import Config
from redquake_reference.launch import Member, Stop, run_node, run_system, system_ports, url
from redquake_reference.proxy import Proxy, Settings, ShardSpec
from redquake_reference.proxy.layout import LAYOUT_FILE
from redquake_reference.server import Server
from redquake_reference.storage import RealDisk

_PROXY_FOLDER = "proxy"


def serve_with_own_shards(
    bind: str, port: int, folder: Path | None, settings: Settings, config: Config, count: int
) -> None:
    def disk(label: str) -> RealDisk | None:
        return None if folder is None else RealDisk(folder / label)

    def make_shard(name: str, stop: Stop) -> Server:
        return Server(RealHost(), config, disk(name), stop)

    if folder is not None and (folder / LAYOUT_FILE).exists():
        raise UsageError(f"{folder} is that of a proxy over given backends: give them again")
    with system_ports("proxy", bind, port, 1 + count, folder, _in_shards) as (entry_port, *ports):
        specs = [
            ShardSpec(f"shard-{number}", (bind, each), password=config.password)
            for number, each in enumerate(ports, 1)
        ]
        if folder is not None:
            _refuse_a_lost_shard(folder, specs)
        shards = [
            Member(each.name, each.address[1], partial(make_shard, each.name)) for each in specs
        ]
        # Port N opens last, so whoever waits for it finds the whole system up.
        proxy = Member(
            "proxy",
            entry_port,
            lambda stop: Proxy(RealHost(), specs, settings, disk(_PROXY_FOLDER), stop),
        )
        where = f"The proxy is at {url(bind, entry_port)}, with {settings.placement} placement."
        run_system([*shards, proxy], bind, where)


def serve_over_backends(
    bind: str, port: int, folder: Path | None, settings: Settings, backends: Sequence[ShardSpec]
) -> None:
    password = os.fsencode(os.environ.get("REDQUAKE_BACKEND_PASSWORD", ""))
    specs = [replace(spec, password=spec.password or password) for spec in backends]
    for spec in specs:
        if spec.address == (bind, port):
            raise UsageError(f"backend {spec.name} is the proxy's own address")
    if folder is not None and (folder / _PROXY_FOLDER / LAYOUT_FILE).exists():
        raise UsageError(f"{folder} is that of a proxy with its own shards: drop --backend")
    disk = None if folder is None else RealDisk(folder)
    settings = replace(settings, may_move_keys=disk is not None)

    def make(stop: Stop) -> Proxy:
        proxy = Proxy(RealHost(), specs, settings, disk, stop)
        for spec in proxy.router.layout.shards.values():
            print(f"Shard {spec.name} is at {url(*spec.address)}")
        return proxy

    run_node(make, bind, port)


def _in_shards(nodes: int) -> str:
    return counted(nodes - 1, "shard")


def _refuse_a_lost_shard(folder: Path, specs: Sequence[ShardSpec]) -> None:
    """It would start empty, and the proxy would say that its keys had never been set."""
    if (folder / _PROXY_FOLDER / LAYOUT_FILE).exists():
        for home in (folder / spec.name for spec in specs):
            if not home.exists():
                raise UsageError(
                    f"{home} is gone: put it back, or make an empty folder there "
                    "to go on without its keys"
                )
