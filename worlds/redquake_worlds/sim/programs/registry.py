from redquake_worlds.sim.programs import Program, server

PROGRAMS: dict[str, Program] = {
    "server": server.start,
}
