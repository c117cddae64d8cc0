from redquake_worlds.sim.programs import Program, locks, server

PROGRAMS: dict[str, Program] = {
    "locks": locks.start,
    "server": server.start,
}
