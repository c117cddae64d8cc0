"""Opens the `local` world: finds its programs, and learns what it can do on this machine."""

import shutil
from functools import partial
from pathlib import Path

from redquake_core.errors import UsageError
from redquake_worlds.local import faketime
from redquake_worlds.local.backend import LocalBackend
from redquake_worlds.options import WorldOptions
from redquake_worlds.process import sockets
from redquake_worlds.process.programs import own, zookeeper
from redquake_worlds.process.programs.choosing import Choice, choose_software
from redquake_worlds.process.workspace import allow_many_sockets, clear_leftovers
from redquake_worlds.process.world import RealWorld
from redquake_worlds.sim.world import SIM
from redquake_worlds.systems.own import OWN_SERVER
from redquake_worlds.systems.zookeeper import ZOOKEEPER
from redquake_worlds.world import WorldKind

_PACKAGES = {"redis-server", "valkey-server", "nutcracker"}  # Debian names each for its program


def local_world(options: WorldOptions) -> WorldKind:
    options.refuse_all_but("server", "proxy")
    if not sockets.can_ask():
        raise UsageError("--on local needs Linux, with sock_diag in its kernel; try --on docker")
    server = options.server and _executable("--server", options.server)
    proxy = options.proxy and _executable("--proxy", options.proxy)
    clear_leftovers()
    allow_many_sockets()
    software = choose_software(server, proxy) | {
        ZOOKEEPER: zookeeper.SOFTWARE,
        OWN_SERVER: own.SOFTWARE,
    }
    unsupported = {"power-loss"} if faketime.library() else {"power-loss", "clock-jump"}
    return WorldKind(
        "local",
        faults=SIM.faults - unsupported,
        create=partial(RealWorld, LocalBackend, software),
        cannot_run=Choice(software).cannot_run,
        runs_a_core=Choice(software).runs_a_core,
        real_time=True,
        options=options,
    )


def _executable(option: str, program: str) -> str:
    if found := shutil.which(program):
        return str(Path(found).absolute())  # not resolved: Redis acts on the name it is run by
    if "/" in program and Path(program).is_file():
        raise UsageError(f"{option} {program}: it is not executable; try chmod +x")
    if program in _PACKAGES:
        raise UsageError(f"{program} is not installed; on Debian or Ubuntu: apt install {program}")
    raise UsageError(f"{option} {program}: no such program; give its path, or put it on PATH")
