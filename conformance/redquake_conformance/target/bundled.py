"""The bundled server as a target, with a log to restart from and a replica to compare."""

import contextlib
import shlex
import sys
from collections.abc import Iterator

from redquake_conformance.target.process import TargetProcess
from redquake_conformance.target.target import Target
from redquake_worlds.process.workspace import Workspace


def serve_command(system: str) -> str:
    """What --start takes for one of `redquake serve`'s systems."""
    return f"{shlex.quote(sys.executable)} -m redquake serve {system} --port {{port}}"


@contextlib.contextmanager
def bundled_target(serve: str) -> Iterator[Target]:
    with contextlib.ExitStack() as stack:
        folder = str(stack.enter_context(contextlib.closing(Workspace())).home("primary"))
        # A killed process loses nothing that it wrote, so there is no need to wait for syncs.
        primary = TargetProcess(f"{serve} --dir {shlex.quote(folder)} --appendfsync no")
        replica = TargetProcess(serve)
        primary.name = "bundled server"
        stack.callback(primary.stop)
        stack.callback(replica.stop)
        target = Target(primary.start(), disposable=True, process=primary, replica=replica.start())
        target.attach_replica()
        yield target
