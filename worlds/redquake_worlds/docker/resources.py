"""What one run has on the engine. It all bears one label, by which it is cleared away.

Our small containers run only while we hold their input open. So after SIGKILL they end, and the
nodes with them (under cgroup v1, not a paused node). A later run removes whatever has the label and
no running lease container, and so spares a live run's.
"""

import ipaddress
import os
import re
import secrets
import socket
import struct
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from docker.errors import APIError, NotFound

from redquake_worlds.docker.engine import Engine, asked_to, own_container
from redquake_worlds.world import Disturbed, WorldError

LABEL = "org.redquake.play"  # documented, and on what earlier releases left behind

_ANY_PORT = 7000
_STARTING_S = 120
_TRIES = 20
_BETWEEN_TRIES_S = 0.25
_REMOVALS_AT_ONCE = 8

_PATIENCE_S = 30
_FRAME = struct.Struct("!4xI")  # the engine sends output in frames, each after its length
_DONE = re.compile(r"redquake-done (\d+)\n$")


class Shell:
    """A container that runs the commands we send it, and ends when we do, however we end.

    A command takes a few milliseconds, where `docker exec` takes a hundred.
    """

    def __init__(self, engine: Engine, container: str) -> None:
        self.container = container
        with asked_to("start a container"):
            streams = dict.fromkeys(("stream", "stdin", "stdout", "stderr"), 1)
            with engine.attach_socket(container, streams) as attached:
                self._socket = socket.socket(fileno=os.dup(attached.fileno()))
            self._socket.settimeout(_PATIENCE_S)
            self._output = self._socket.makefile("rb")
            engine.start(container)

    def run(self, command: str) -> str:
        self.begin(command)
        return self.finish()

    def begin(self, command: str) -> None:
        try:
            self._socket.sendall(f"{command} 2>&1; echo redquake-done $?\n".encode())
        except OSError:
            raise self._gone() from None

    def finish(self) -> str:
        """What the command printed."""
        printed = ""
        try:
            while not (done := _DONE.search(printed)):
                [length] = _FRAME.unpack(self._output.read(_FRAME.size))
                printed += self._output.read(length).decode(errors="replace")
        except (OSError, struct.error):
            raise self._gone() from None
        printed = printed[: done.start()]
        if done[1] != "0":
            raise WorldError(f"a command failed in {self.container}: {' '.join(printed.split())}")
        return printed

    def close(self) -> None:
        self._output.close()
        self._socket.close()

    def _gone(self) -> Disturbed:
        return Disturbed(f"the container {self.container} has ended, or does not answer")


class Resources:
    """Its first container, the lease, runs only while we hold its input open.

    So any run that shares the engine can tell whether we are alive, from any container or account.
    """

    def __init__(self, engine: Engine, shell_image: str) -> None:
        self.engine = engine
        self.name = f"redquake-{secrets.token_hex(5)}"
        self._shell_image = shell_image
        self._on_close = ExitStack()
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.new_shell("lease", network_mode="none")
            on_failure.pop_all()

    def new_network(self, suffix: str = "", subnet: str | None = None) -> str:
        name, ipam = self.name + suffix, subnet and {"Config": [{"Subnet": subnet}]}
        with asked_to("make a network"):
            self.engine.create_network(name, internal=True, ipam=ipam, labels={LABEL: self.name})  # type: ignore[arg-type]
        return name

    def subnet_of(self, network: str) -> ipaddress.IPv4Network:
        with asked_to("describe a network"):
            pools = self.engine.inspect_network(network)["IPAM"]["Config"]
        return ipaddress.IPv4Network(next(p["Subnet"] for p in pools if "." in p["Subnet"]))

    def join(self, network: str) -> str:
        """Our address on it. The engine's machine has one already; a container must join."""
        with asked_to("let us into its network"):
            ours = own_container(self.engine)
            if ours is not None and ours["HostConfig"]["NetworkMode"] != "host":
                self.engine.connect_container_to_network(ours["Id"], network)
        subnet = self.subnet_of(network)
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as finder:
            finder.connect((str(subnet[-2]), _ANY_PORT))  # which only picks a route
            if ipaddress.ip_address(host := finder.getsockname()[0]) in subnet:
                return str(host)
        raise WorldError(
            "this engine's containers cannot be reached from here, as with a remote, rootless or "
            "Desktop engine; run beside them by: docker compose run --rm chaos SCENARIO"
        )

    def new_container(
        self,
        role: str,
        image: str,
        command: Sequence[str],
        *,
        folder: str | None = None,
        takes_input: bool = False,
        config: Mapping[str, Any] = {},
        **host_config: Any,
    ) -> str:
        """Not yet started. It has no privilege but those that `host_config` adds."""
        name = f"{self.name}-{role}"
        with asked_to(f"make a container of {image}"):
            self.engine.create_container(
                image,
                name=name,
                entrypoint=list(command),
                working_dir=folder,
                stdin_open=takes_input,
                labels={LABEL: self.name},
                healthcheck={"test": ["NONE"]},
                use_config_proxy=False,
                **config,
                host_config=self.engine.create_host_config(
                    cap_drop=["ALL"], security_opt=["no-new-privileges"], **host_config
                ),
            )
        return name

    def new_shell(self, role: str, **host_config: Any) -> Shell:
        name = self.new_container(role, self._shell_image, ["sh"], takes_input=True, **host_config)
        shell = Shell(self.engine, name)
        self._on_close.callback(shell.close)
        return shell

    def close(self) -> None:
        with self._on_close:
            _clear(self.engine, self.name)


def clear_leftovers(engine: Engine) -> None:
    """Of runs that were killed."""
    ours = {"label": LABEL}
    with asked_to("list what earlier runs left"):
        things = [*engine.networks(filters=ours), *engine.containers(all=True, filters=ours)]
        things += engine.volumes(filters=ours)["Volumes"] or ()
        for resources in {thing["Labels"][LABEL] for thing in things}:
            if not _is_leased(engine, resources):
                _clear(engine, resources)


def _is_leased(engine: Engine, resources: str) -> bool:
    lease = {"label": f"{LABEL}={resources}", "name": f"{resources}-lease$"}
    return any(
        each["State"] in ("running", "paused")
        or (each["State"] == "created" and time.time() - each["Created"] < _STARTING_S)
        for each in engine.containers(all=True, filters=lease)
    )


def _clear(engine: Engine, resources: str) -> None:
    """A removal can fail for a moment: while its container ends, or another run is at it too."""
    with asked_to(f"remove what has the label {LABEL}={resources}"):
        for _ in range(_TRIES):
            with suppress(APIError):
                return _remove_all(engine, resources)
            time.sleep(_BETWEEN_TRIES_S)
        return _remove_all(engine, resources)


def _remove_all(engine: Engine, resources: str) -> None:
    its_own = {"label": f"{LABEL}={resources}"}
    containers = engine.containers(all=True, filters=its_own)
    for container in containers:
        if container["State"] == "paused":  # or nothing that shares its processes could end
            engine.unpause(container["Id"])
    if threading.main_thread().is_alive():
        with ThreadPoolExecutor(_REMOVALS_AT_ONCE) as threads:
            list(threads.map(partial(_remove, engine), containers))
    else:  # the interpreter is exiting, and a pool takes no work
        for container in containers:
            _remove(engine, container)
    for network in engine.networks(filters=its_own):
        for own in engine.inspect_network(network["Id"])["Containers"]:  # a run's own container
            engine.disconnect_container_from_network(own, network["Id"], force=True)
        engine.remove_network(network["Id"])
    for volume in engine.volumes(filters=its_own)["Volumes"] or ():
        engine.remove_volume(volume["Name"])


def _remove(engine: Engine, container: dict[str, Any]) -> None:
    with suppress(NotFound):
        engine.remove_container(container["Id"], v=True, force=True)
