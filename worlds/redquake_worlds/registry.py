from redquake_core.errors import UsageError
from redquake_worlds.sim.world import SIM
from redquake_worlds.world import WorldKind

_WORLDS = {world.name: world for world in (SIM,)}


def world_named(name: str) -> WorldKind:
    if name not in _WORLDS:
        raise UsageError(f"there is no world called {name!r}; --on takes: {', '.join(_WORLDS)}")
    return _WORLDS[name]
