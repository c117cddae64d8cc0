"""`redquake serve`: one server, or one node of a cluster, in this process."""

from pathlib import Path

from redquake_core.errors import UsageError
from redquake_core.host import RealHost
from redquake_reference.engine.config import Config
from redquake_reference.launch import run_node
from redquake_reference.server import Server
from redquake_reference.storage import RealDisk


def serve_server(bind: str, port: int, folder: Path | None, config: Config) -> None:
    if config.cluster_enabled and config.replica_of is not None:
        raise UsageError("--replicaof does not apply to a cluster's node: use CLUSTER REPLICATE")
    disk = None if folder is None else RealDisk(folder)
    if config.cluster_enabled:
        from redquake_reference.cluster import ClusterNode

        run_node(lambda stop: ClusterNode(RealHost(), config, disk, stop), bind, port)
    else:
        run_node(lambda stop: Server(RealHost(), config, disk, stop), bind, port)
