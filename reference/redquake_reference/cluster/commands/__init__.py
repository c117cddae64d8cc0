"""CLUSTER's subcommands, and the engine that has them."""

# Importing them fills the table.
from redquake_reference.cluster.commands import membership as membership
from redquake_reference.cluster.commands import slots as slots
from redquake_reference.cluster.commands import views as views
from redquake_reference.cluster.commands.node_engine import NodeEngine

__all__ = ["NodeEngine"]
