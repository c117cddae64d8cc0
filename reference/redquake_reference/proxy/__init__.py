"""A sharding proxy, on real sockets or in the simulation."""

from redquake_reference.proxy.proxy import Proxy
from redquake_reference.proxy.settings import Placement, Settings, ShardSpec, Transactions

__all__ = ["Placement", "Proxy", "Settings", "ShardSpec", "Transactions"]
