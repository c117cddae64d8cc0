from redquake_reference.sentinel import Sentinel, Service, Settings
from redquake_worlds.sim.programs import Boot, Running
from redquake_worlds.systems.redis import SERVICE
from redquake_worlds.world import NodeState


async def start(boot: Boot) -> Running:
    node, system, addresses = boot.node, boot.system, boot.addresses
    assert node.follows is not None
    service = Service(
        SERVICE,
        addresses[node.follows],
        replicas=tuple(addresses[each.name] for each in system.replicas_of(node.follows)),
        sentinels=tuple(
            addresses[name] for name in system.running("sentinel") if name != node.name
        ),
    )
    settings = Settings(
        profile=boot.profile,
        quorum=int(node.settings["quorum"]),
        down_after_ms=int(node.settings["down-after-milliseconds"]),
        failover_timeout_ms=int(node.settings["failover-timeout"]),
        info_period_ms=int(node.settings["info-period"]),
        hello_period_ms=int(node.settings["publish-period"]),
        alert_period_ms=int(node.settings["ask-period"]),
        tilt_period_ms=int(node.settings["tilt-period"]),
    )
    sentinel = Sentinel(boot.host, [service], settings, boot.host.disk, on_stop=boot.stopped)
    await sentinel.listen(*boot.address)
    watch = sentinel.watches[SERVICE]

    def state() -> NodeState:
        has_voted = watch.vote[1] > watch.epoch
        label = "sentinel", watch.is_objectively_down, watch.failover is not None, has_voted
        return label, watch.epoch, 0

    return Running(
        state=state,
        leader=lambda: (watch.epoch, watch.primary.address[0]),
        ready=lambda: all(replica.report for replica in watch.replicas.values()),
    )
