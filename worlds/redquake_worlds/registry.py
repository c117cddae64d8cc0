"""Opens the world that the options name. The real ones are slow to import, so that waits."""

import sys

from redquake_core.errors import UsageError
from redquake_worlds.options import WorldOptions
from redquake_worlds.sim.world import SIM
from redquake_worlds.world import WorldKind

_WORLDS = ("sim", "local", "docker")


def open_world(options: WorldOptions) -> WorldKind:
    """Raises `UsageError` if an option does not apply there, or a program is missing."""
    if options.on not in _WORLDS:
        known = ", ".join(_WORLDS)
        raise UsageError(f"there is no world called {options.on!r}; --on takes: {known}")
    if options.is_a_stack:
        from redquake_worlds.compose.world import compose_world

        return compose_world(options)
    if options.is_a_target:
        from redquake_worlds.external.world import target_world

        return target_world(options)
    if options.on == "docker":
        from redquake_worlds.docker.world import docker_world

        return docker_world(options)
    if options.on == "local":
        if not sys.platform.startswith("linux"):
            raise UsageError("--on local needs Linux; here, use the simulation or Docker Compose")
        from redquake_worlds.local.world import local_world

        return local_world(options)
    options.refuse_all_but()
    return SIM
