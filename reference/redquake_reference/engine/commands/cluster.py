"""What a client of a cluster says of itself. A node adds CLUSTER's subcommands to its own table."""

from redquake_reference.engine.context import Context
from redquake_reference.engine.table import NO_KEYS, Group
from redquake_reference.wire import OK, Error, Reply

command = Group("cluster", NO_KEYS)

_DISABLED = "ERR This instance has cluster support disabled"


def _need_cluster(ctx: Context) -> None:
    if not ctx.engine.config.cluster_enabled:
        raise Error(_DISABLED)


@command("ASKING", 1, since="3.0.0")
def asking(ctx: Context) -> Reply:
    _need_cluster(ctx)
    ctx.client.asking = True
    return OK


@command("READONLY", 1, since="3.0.0")
@command("READWRITE", 1, since="3.0.0")
def read_from_replica(ctx: Context) -> Reply:
    _need_cluster(ctx)
    ctx.client.accepts_replica = ctx.command.name == "READONLY"
    return OK


@command("CLUSTER", -2, since="3.0.0")
def cluster(ctx: Context, *words: bytes) -> Reply:
    raise Error(_DISABLED)
