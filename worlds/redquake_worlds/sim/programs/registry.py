from redquake_worlds.sim.programs import Program, locks, sentinel, server

PROGRAMS: dict[str, Program] = {
    "locks": locks.start,
    "sentinel": sentinel.start,
    "server": server.start,
}
