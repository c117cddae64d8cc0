"""`redquake serve locks`: the lock service, with a process for each node."""

import secrets
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from redquake.cli.serve_folder import where_data_is
from redquake_core.errors import UsageError
from redquake_core.host import RealHost
from redquake_reference.launch import Member, Stop, as_usage_error, run_system, system_ports, url
from redquake_reference.locks.config import NodeConfig
from redquake_reference.locks.node import LockNode
from redquake_reference.locks.repair import rebuild_lost_nodes
from redquake_reference.storage import RealDisk

_SIZES = (3, 5)


def serve_locks(bind: str, port: int, folder: Path | None, nodes: int) -> None:
    if nodes not in _SIZES:
        raise UsageError(f"the lock service runs on 3 or 5 nodes, not {nodes}")
    with ExitStack() as stack:
        ports = stack.enter_context(system_ports("locks", bind, port, nodes, folder))
        root = folder or Path(stack.enter_context(TemporaryDirectory(prefix="redquake-locks-")))
        addresses = tuple((bind, each) for each in ports)
        secret = secrets.token_hex().encode()
        homes = [root / f"node-{node + 1}" for node in range(nodes)]
        with as_usage_error(f"cannot keep data in {root}"), ExitStack() as disks:
            rebuild_lost_nodes([disks.enter_context(closing(RealDisk(home))) for home in homes])
        members = [
            Member(
                home.name, ports[node], partial(_make, NodeConfig(node, addresses, secret), home)
            )
            for node, home in enumerate(homes)
        ]
        where = f"The lock service is at {url(bind, ports[0])}. {where_data_is(folder)}"
        run_system(members, bind, where)


def _make(config: NodeConfig, folder: Path, stop: Stop) -> LockNode:
    def give_up(error: Exception) -> None:
        stop(UsageError(f"stopped, to keep the data in {folder} safe: {error}"))

    with as_usage_error(f"cannot keep data in {folder}"):
        return LockNode(RealHost(), config, RealDisk(folder), give_up)
