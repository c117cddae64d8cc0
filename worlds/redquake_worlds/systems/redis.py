"""Systems of Redis servers, with settings that real Redis and Sentinel take too."""

from collections.abc import Mapping

from redquake_worlds.systems import ElectedRole, Node, System

_ALWAYS = {"appendonly": "yes", "appendfsync": "always"}
_EVERYSEC = {"appendonly": "yes", "appendfsync": "everysec"}
_SENTINEL = {
    "quorum": "2",
    "down-after-milliseconds": "500",
    "failover-timeout": "1000",
    # A real sentinel takes these through SENTINEL DEBUG.
    "info-period": "1000",
    "publish-period": "500",
    "ask-period": "100",
    "tilt-period": "1000",  # the usual 30 s are longer than any story
}


def _five_servers(description: str, settings: Mapping[str, str]) -> System:
    nodes = tuple(Node(f"server-{number}", "server", settings) for number in range(1, 6))
    return System(f"5 separate servers, {description}", nodes)


SINGLE_FORGETFUL = System("one server, no persistence", (Node("server", "server"),))
SINGLE_EVERYSEC = System("one server, fsync each second", (Node("server", "server", _EVERYSEC),))
SINGLE_ALWAYS = System("one server, fsync always", (Node("server", "server", _ALWAYS),))

FIVE_FORGETFUL = _five_servers("no persistence", {})
FIVE_ALWAYS = _five_servers("fsync always", _ALWAYS)

REPLICATED = System(
    "a primary and 2 replicas",
    (
        Node("primary", "server"),
        Node("replica-1", "server", follows="primary"),
        Node("replica-2", "server", follows="primary"),
    ),
    settle_ms=100,
)

# Every write is synced, so that what these lose is lost by failover and not by a restart.
FAILOVER = System(
    "a primary, 2 replicas and 3 sentinels, fsync always",
    (
        Node("server-1", "server", _ALWAYS),
        Node("server-2", "server", _ALWAYS, follows="server-1"),
        Node("server-3", "server", _ALWAYS, follows="server-1"),
        *(Node(f"sentinel-{n}", "sentinel", _SENTINEL, follows="server-1") for n in (1, 2, 3)),
    ),
    (ElectedRole("primary", "replica", ("server-1", "server-2", "server-3")),),
    settle_ms=1500,
    other_paces=({"down-after-milliseconds": "900"}, {"down-after-milliseconds": "200"}),
    real_pace={"down-after-milliseconds": "1500", "ask-period": "800"},
)
