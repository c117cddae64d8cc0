"""`redquake serve proxy`: a proxy over given backends, or with a process for each of its shards."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from redquake_core.errors import UsageError
from redquake_core.host import RealHost
from redquake_reference.address import format_address, parse_address
from redquake_reference.engine.config import Config
from redquake_reference.launch import Member, Stop, run_node, run_system, system_ports, url
from redquake_reference.proxy import Proxy, Settings, ShardSpec
from redquake_reference.proxy.layout import LAYOUT_FILE
from redquake_reference.server import Server
from redquake_reference.storage import RealDisk

# No part of a password passes for a name, which is shown.
_NAMED = re.compile(r"(?:([^=/@]*)=(?=\w+://|[^@]*$))?(.*)", re.DOTALL)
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
    with system_ports("proxy", bind, port, 1 + count, folder) as (entry_port, *ports):
        specs = [
            ShardSpec(f"shard-{number}", (bind, each), password=config.password)
            for number, each in enumerate(ports, 1)
        ]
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
    bind: str, port: int, folder: Path | None, settings: Settings, backends: Sequence[str]
) -> None:
    password = os.fsencode(os.environ.get("REDQUAKE_BACKEND_PASSWORD", ""))
    specs = [_backend(text, number) for number, text in enumerate(backends, 1)]
    specs = [replace(spec, password=spec.password or password) for spec in specs]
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


def parse_prefixes(rules: Sequence[str]) -> dict[bytes, str]:
    prefixes: dict[bytes, str] = {}
    for rule in rules:
        prefix, equals, name = rule.rpartition("=")
        if not equals:
            raise UsageError(f"--prefix {rule!r} is not PREFIX=SHARD, such as user:=shard-1")
        if prefixes.setdefault(os.fsencode(prefix), name) != name:
            raise UsageError(f"--prefix {prefix!r} is given two shards")
    return prefixes


def _backend(text: str, number: int) -> ShardSpec:
    """An error does not repeat the text, which may hold a password."""
    named = _NAMED.fullmatch(text)
    assert named is not None
    name, where = named.groups()
    try:
        parts = urlsplit(where if "://" in where else f"redis://{where}")
        address = parse_address(parts.hostname or "", str(parts.port))
    except ValueError:
        raise UsageError(
            f"--backend number {number} is not [NAME=]HOST:PORT "
            "or [NAME=]redis://[USER:PASSWORD@]HOST:PORT"
        ) from None
    if parts.scheme != "redis" or parts.path not in ("", "/", "/0") or parts.query:
        raise UsageError(f"--backend number {number}: the proxy uses database 0, over plain TCP")
    user, password = (
        unquote_to_bytes(os.fsencode(each or "")) for each in (parts.username, parts.password)
    )
    return ShardSpec(format_address(address) if name is None else name, address, user, password)
