"""A sharding proxy, on real sockets or in the simulation.

A `Connection` feeds a `Session`, which sorts each command by kind. The `Router` gives a key's
`Shard`, the `Gate` is where commands meet a `Move`, and `Front` answers what needs no shard. Key
positions come from the engine's table, so a command that the engine lacks is unknown here.
"""

from redquake_reference.proxy.proxy import Proxy
from redquake_reference.proxy.settings import Placement, Settings, ShardSpec, Transactions

__all__ = ["Placement", "Proxy", "Settings", "ShardSpec", "Transactions"]
