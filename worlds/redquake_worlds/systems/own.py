"""One server that a scenario starts by a command of its own. The simulation has no such node."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from redquake_worlds.systems import Node, System

OWN_SERVER = "own-server"


def own_system(command: Sequence[str], ready: Sequence[str]) -> System:
    settings = {"command": shlex.join(command), "ready": shlex.join(ready)}
    node = Node("server", OWN_SERVER, settings)
    return System(f"one server, run by {Path(command[0]).name}", (node,))
