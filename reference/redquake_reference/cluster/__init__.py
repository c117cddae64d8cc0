"""A node of a cluster with no centre, after the Redis Cluster specification.

Which commands a node runs is the engine's business (`engine/routing.py`). This package keeps the
view that it routes by: who is a member, who owns each slot, and who has failed.
"""

from redquake_reference.cluster.node import ClusterNode
from redquake_reference.cluster.records import StoredTable, first_tables

__all__ = ["ClusterNode", "StoredTable", "first_tables"]
