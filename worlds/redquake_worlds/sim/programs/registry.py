from redquake_worlds.sim.programs import Program, cluster, locks, sentinel, server

PROGRAMS: dict[str, Program] = {
    "cluster": cluster.start,
    "locks": locks.start,
    "sentinel": sentinel.start,
    "server": server.start,
}
