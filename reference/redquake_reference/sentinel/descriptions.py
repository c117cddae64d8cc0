"""Nodes as SENTINEL MASTER, REPLICAS and SENTINELS show them, under Redis's field names."""

from redquake_reference.address import format_address
from redquake_reference.engine.surroundings import Fields
from redquake_reference.sentinel.instance import DataNode, Instance, Peer
from redquake_reference.sentinel.watch import Watch
from redquake_reference.wire import Map


def summary(watch: Watch) -> str:
    is_down = watch.primary.down_since_s is not None
    status = "odown" if watch.is_objectively_down else "sdown" if is_down else "ok"
    return (
        f"name={watch.name},status={status},address={format_address(watch.primary.address)},"
        f"slaves={len(watch.replicas)},sentinels={len(watch.peers) + 1}"
    )


def primary(watch: Watch) -> Map:
    flags = {
        "o_down": watch.is_objectively_down,
        "master": True,
        "failover_in_progress": watch.failover is not None,
    }
    fields: Fields = {
        "name": watch.name,
        **_reported(watch, watch.primary),
        "config-epoch": watch.epoch,
        "num-slaves": len(watch.replicas),
        "num-other-sentinels": len(watch.peers),
        "quorum": watch.settings.quorum,
        "failover-timeout": watch.settings.failover_timeout_ms,
    }
    return _describe(watch, watch.primary, flags, fields)


def replica(watch: Watch, node: DataNode) -> Map:
    report = node.report
    host, port = (report and report.follows) or ("?", 0)
    fields: Fields = {
        **_reported(watch, node),
        "master-link-down-time": 1000 * report.unlinked_s if report else 0,
        "master-link-status": "ok" if report and report.is_linked else "err",
        "master-host": host,
        "master-port": port,
        "slave-priority": report.priority if report else 100,
        "slave-repl-offset": node.offset,
    }
    return _describe(watch, node, {"slave": True}, fields)


def peer(watch: Watch, other: Peer) -> Map:
    leader, epoch = other.vote
    fields: Fields = {
        "runid": other.id.decode("latin-1"),
        "voted-leader": "?" if leader == b"*" else leader.decode("latin-1"),
        "voted-leader-epoch": epoch,
    }
    return _describe(watch, other, {"sentinel": True}, fields)


def _reported(watch: Watch, node: DataNode) -> Fields:
    report = node.report
    is_replica = report.follows is not None if report else node is not watch.primary
    return {
        "runid": report.run_id if report else "",
        "info-refresh": int(1000 * (watch.clock.now_s - node.report_asked_s)) if report else 0,
        "role-reported": "slave" if is_replica else "master",
    }


def _describe(watch: Watch, instance: Instance, own_flags: dict[str, bool], own: Fields) -> Map:
    now_s, down_since_s = watch.clock.now_s, instance.down_since_s
    flags = {
        "s_down": down_since_s is not None,
        **own_flags,
        "disconnected": not instance.is_connected,
    }
    fields = {
        "name": format_address(instance.address),
        "ip": instance.address[0],
        "port": instance.address[1],
        "flags": ",".join(flag for flag, is_set in flags.items() if is_set),
        "last-ping-sent": int(1000 * instance.owed_s(now_s)),
        "last-ok-ping-reply": int(1000 * (now_s - instance.answered_s)),
        "down-after-milliseconds": watch.settings.down_after_ms,
        **own,
    }
    if down_since_s is not None:
        fields["s-down-time"] = int(1000 * (now_s - down_since_s))
    return Map.of({name.encode(): str(value).encode("latin-1") for name, value in fields.items()})
