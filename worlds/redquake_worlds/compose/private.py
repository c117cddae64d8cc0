"""Turns a resolved Compose file into the plan of a private copy, or refuses it.

A key that is not listed here is refused, so what Compose gains later cannot reach the host.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from redquake_core.errors import UsageError
from redquake_worlds.compose.command import Document

# These act inside the container alone.
_KEPT = frozenset(
    """
    blkio_config cap_drop command cpu_count cpu_percent cpu_period cpu_quota cpu_shares cpus cpuset
    entrypoint environment group_add healthcheck image init mem_limit mem_reservation
    mem_swappiness memswap_limit oom_score_adj pids_limit platform read_only restart runtime
    shm_size stdin_open stop_grace_period stop_signal tmpfs tty ulimits user working_dir
    """.split()  # noqa: SIM905
)
# These reach outside, and a copy does without them. Labels would draw a running Traefik to it.
_DROPPED = frozenset(
    """
    annotations attach cgroup_parent develop dns dns_opt dns_search domainname expose label_file
    labels logging mac_address oom_kill_disable ports profiles pull_policy volume_driver
    """.split()  # noqa: SIM905
)
_REWRITTEN = frozenset(
    """
    build cap_add configs container_name depends_on deploy extra_hosts hostname links network_mode
    networks scale secrets security_opt sysctls volumes volumes_from
    """.split()  # noqa: SIM905
)
_HARMLESS_VALUES = {"ipc": ("private", "shareable", "none"), "cgroup": ("private",)}
# Docker's usual ones, and two that only lift the container's own limits.
_CAPABILITIES = frozenset(
    """
    AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID IPC_LOCK KILL MKNOD NET_BIND_SERVICE NET_RAW
    SETFCAP SETGID SETPCAP SETUID SYS_CHROOT SYS_RESOURCE
    """.split()  # noqa: SIM905
)
_MOST_CONTAINERS = 50

DATA_FILE = re.compile(r".*\.(rdb|aof|aof\.manifest)|appendonlydir")  # a story begins with no keys


@dataclass(frozen=True)
class Mount:
    source: Path | bytes  # what to copy, or the content itself
    target: str
    read_only: bool


@dataclass
class Container:
    """One replica of a service."""

    service: str
    definition: dict[str, Any]  # for Compose, less its mounts of files and its network
    mounts: list[Mount]
    # The rest is for its sidecar, which has the network.
    addresses: dict[str, str | None]  # by network, with any fixed address
    aliases: dict[str, list[str]]  # by network
    hostname: str | None
    extra_hosts: list[str]
    sysctls: dict[str, str]


@dataclass
class Blueprint:
    containers: dict[str, Container] = field(default_factory=dict)
    volumes: set[str] = field(default_factory=set)  # each begins empty
    subnets: dict[str, str] = field(default_factory=dict)  # of networks with fixed addresses
    builds: dict[str, Any] = field(default_factory=dict)  # by service


def make_private(document: Document, without: Collection[str] = ()) -> Blueprint:
    services = document.get("services") or {}
    for name in without:
        if name not in services:
            raise UsageError(f"--without {name}: {no_such_service(services)}")
    services = {name: each for name, each in services.items() if name not in without}
    refusals = [f"{name} has {what}" for name, each in services.items() for what in _refused(each)]
    if refusals:
        raise UsageError(
            f"this stack cannot be made private: {'; '.join(refusals)}. Change that in an override "
            "file (a second --compose), or leave a service out by --without SERVICE"
        )
    if sum(map(_count_of, services.values())) > _MOST_CONTAINERS:
        raise UsageError(f"a stack may have {_MOST_CONTAINERS} containers; see --without SERVICE")
    replicas = {name: _replicas_of(name, services) for name in services}
    blueprint = Blueprint()
    for name, service in services.items():
        if "build" in service and replicas[name]:
            blueprint.builds[name] = service["build"]
        for number, replica in enumerate(replicas[name], 1):
            container = _container(name, number, service, document, blueprint.volumes)
            container.definition |= _dependencies(service, replicas)
            blueprint.containers[replica] = container
    _add_links(blueprint, services)
    for container in blueprint.containers.values():
        for network in (name for name, fixed in container.addresses.items() if fixed):
            blueprint.subnets[network] = _subnet_of(network, document)
    return blueprint


def no_such_service(services: Collection[str]) -> str:
    return (
        f"the stack has no such service; it has {', '.join(services) or 'none'} "
        "(COMPOSE_PROFILES turns a profile on)"
    )


def _refused(service: Mapping[str, Any]) -> Iterator[str]:
    for key, value in service.items():
        is_known = key in _KEPT | _DROPPED | _REWRITTEN or key.startswith("x-")
        if value and not is_known and value not in _HARMLESS_VALUES.get(key, ()):
            yield f"`{key}`"
    if (mode := service.get("network_mode")) not in (None, "bridge", "default", "none"):
        yield f"`network_mode: {mode}`"
    for capability in service.get("cap_add") or ():
        if capability.upper().removeprefix("CAP_") not in _CAPABILITIES:
            yield f"`cap_add: {capability}`"
    for option in service.get("security_opt") or ():
        if not option.startswith("no-new-privileges"):
            yield f"`security_opt: {option}`"
    for source in service.get("volumes_from") or ():
        if source.startswith("container:"):
            yield f"`volumes_from: {source}`"
    for volume in service.get("volumes") or ():
        if isinstance(volume, dict) and volume["type"] not in ("bind", "volume", "tmpfs"):
            yield f"a mount of type `{volume['type']}`"
    if (
        ((service.get("deploy") or {}).get("resources") or {})
        .get("reservations", {})
        .get("devices")
    ):
        yield "`devices`"


def _count_of(service: Mapping[str, Any]) -> int:
    return int(service.get("scale", (service.get("deploy") or {}).get("replicas", 1)))


def _replicas_of(name: str, services: Mapping[str, Any]) -> list[str]:
    """Each is a service of its own in the copy, since each needs its own sidecar."""
    if (count := _count_of(services[name])) == 1:
        return [name]
    names = [f"{name}-{number}" for number in range(1, count + 1)]
    return names if services.keys().isdisjoint(names) else [f"{name}.{n + 1}" for n in range(count)]


def _container(
    name: str, number: int, service: Mapping[str, Any], document: Document, volumes: set[str]
) -> Container:
    definition = {key: service[key] for key in service if key in _KEPT}
    definition |= {key: service[key] for key in ("cap_add", "security_opt") if key in service}
    deploy = service.get("deploy") or {}
    definition["deploy"] = {k: deploy[k] for k in ("resources", "restart_policy") if k in deploy}
    sysctls = _pairs(service.get("sysctls"), "=")
    definition["sysctls"] = {k: v for k, v in sysctls.items() if not k.startswith("net.")}
    definition["volumes"], mounts = [], list(_secrets_and_configs(name, service, document))
    for volume in map(_in_long_form, service.get("volumes") or ()):
        if volume["type"] == "bind":
            source = Path(_unescaped(volume["source"]))
            if not DATA_FILE.fullmatch(source.name):
                mounts.append(Mount(source, volume["target"], bool(volume.get("read_only"))))
        else:
            definition["volumes"].append(volume)
            volumes.update(filter(None, [volume.get("source")]))
    networks = service.get("networks") or {"default": None}
    networks = dict.fromkeys(networks) if isinstance(networks, list) else networks
    if service.get("network_mode") == "none":
        networks = {}
    project = document["name"]
    names = [name, f"{project}-{name}-{number}", f"{project}_{name}_{number}"]
    names += filter(None, (service.get("container_name"), service.get("hostname")))
    return Container(
        service=name,
        definition=definition,
        mounts=mounts,
        addresses={key: (each or {}).get("ipv4_address") for key, each in networks.items()},
        aliases={key: [*names, *(each or {}).get("aliases", ())] for key, each in networks.items()},
        hostname=service.get("hostname"),
        extra_hosts=[f"{k}:{v}" for k, v in _pairs(service.get("extra_hosts"), "=:").items()],
        sysctls={k: v for k, v in sysctls.items() if k.startswith("net.")},
    )


def _in_long_form(volume: str | dict[str, Any]) -> dict[str, Any]:
    if isinstance(volume, dict):
        return volume
    source, *rest = volume.split(":")
    if not rest or not rest[0].startswith("/"):
        return {"type": "volume", "target": source}
    return {
        "type": "bind" if source.startswith("/") else "volume",
        "source": source,
        "target": rest[0],
        "read_only": "ro" in ",".join(rest[1:]).split(","),
    }


def _secrets_and_configs(
    name: str, service: Mapping[str, Any], document: Document
) -> Iterator[Mount]:
    for kind, folder in (("secrets", "/run/secrets"), ("configs", "/")):
        for each in service.get(kind) or ():
            use = {"source": each} if isinstance(each, str) else each
            defined = (document.get(kind) or {}).get(use["source"]) or {}
            source: Path | bytes
            if "file" in defined:
                if not (source := Path(_unescaped(defined["file"]))).exists():
                    raise UsageError(f"{name} has `{kind}: {use['source']}`, but no file {source}")
            elif "content" in defined:
                source = _unescaped(defined["content"]).encode()
            elif defined.get("environment", "") in os.environ:
                source = os.environ[defined["environment"]].encode()
            else:
                raise UsageError(
                    f"{name} has `{kind}: {use['source']}`, which is external or in a variable "
                    "that is not exported; give it a `file`, or leave the service out by --without"
                )
            yield Mount(source, str(Path(folder, use.get("target") or use["source"])), True)


def _dependencies(service: Mapping[str, Any], replicas: Mapping[str, list[str]]) -> dict[str, Any]:
    """On the replicas of those services that are not left out."""
    started = {"condition": "service_started"}
    needs = service.get("depends_on") or {}
    needs = dict.fromkeys(needs, started) if isinstance(needs, list) else needs
    needs = {link.partition(":")[0]: started for link in service.get("links") or ()} | needs
    shared = (
        each.removeprefix("service:").partition(":") for each in service.get("volumes_from", ())
    )
    return {
        "depends_on": {each: needs[name] for name in needs for each in replicas.get(name, ())},
        "volumes_from": [
            replicas[name][0] + colon + mode for name, colon, mode in shared if replicas.get(name)
        ],
    }


def _add_links(blueprint: Blueprint, services: Mapping[str, Any]) -> None:
    for link in (link for each in services.values() for link in each.get("links") or ()):
        name, _, alias = link.partition(":")
        for container in blueprint.containers.values():
            for aliases in container.aliases.values():
                aliases += [alias] * bool(alias and container.service == name)


def _subnet_of(network: str, document: Document) -> str:
    defined = (document.get("networks") or {}).get(network) or {}
    for pool in (defined.get("ipam") or {}).get("config") or ():
        if "." in pool.get("subnet", ""):
            return str(pool["subnet"])
    raise UsageError(f"the network {network} has fixed addresses, but the file gives it no subnet")


def _pairs(given: Any, separators: str) -> dict[str, str]:
    """Compose takes a mapping or a list."""
    if isinstance(given, dict):
        return {key: str(value) for key, value in given.items()}
    split = (each.split(next(s for s in separators if s in each), 1) for each in given or ())
    return {key: value for key, value in split}  # noqa: C416


def _unescaped(text: str) -> str:
    return text.replace("$$", "$")
