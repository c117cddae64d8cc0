from redquake_worlds.sim.programs import Program, cluster, locks, proxy, sentinel, server

PROGRAMS: dict[str, Program] = {
    "cluster": cluster.start,
    "locks": locks.start,
    "proxy": proxy.start,
    "sentinel": sentinel.start,
    "server": server.start,
}
