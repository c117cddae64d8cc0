"""Redis's behaviour as a state machine with no socket, clock or randomness of its own."""

from redquake_reference.engine import commands as commands  # importing them fills the table
from redquake_reference.engine.chooser import Chooser
from redquake_reference.engine.client import Client, Wait
from redquake_reference.engine.cluster_engine import ClusterEngine
from redquake_reference.engine.engine import Engine
from redquake_reference.engine.table import COMMANDS, Command, Flag, find_command

__all__ = [
    "COMMANDS",
    "Chooser",
    "Client",
    "ClusterEngine",
    "Command",
    "Engine",
    "Flag",
    "Wait",
    "find_command",
]
