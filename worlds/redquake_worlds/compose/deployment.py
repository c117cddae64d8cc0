"""One private copy of a stack, from its networks until all of it is removed."""

import json
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from redquake_worlds.compose import images
from redquake_worlds.compose.command import Compose, Document
from redquake_worlds.compose.files import Files
from redquake_worlds.compose.network import Networks, Sidecar
from redquake_worlds.compose.passwords import hidden
from redquake_worlds.compose.private import Blueprint
from redquake_worlds.docker.engine import Engine, asked_to
from redquake_worlds.docker.resources import LABEL, Resources
from redquake_worlds.world import WorldError

_LOG_LINES = 80


@dataclass(frozen=True)
class Source:
    """All that a copy is made from."""

    engine: Engine
    tools_image: str
    compose: Compose
    blueprint: Blueprint
    files: Files
    passwords: tuple[str, ...]

    def get_images(self) -> None:
        """As `up` would, except that what is built is ours alone, and ends with this process."""
        missing = images.missing_from(self.engine, self.blueprint)
        images.remove_unleased(self.engine)
        builds = missing & self.blueprint.builds.keys()
        prefix = images.lease_prefix(self.engine, self.tools_image) if builds else ""
        for verb, services in images.assign(self.blueprint, missing, prefix).items():
            if services:
                print(f"redquake: {verb}ing images for {', '.join(services)}", file=sys.stderr)
                self.run("redquake-images", {"services": services}, [verb], threading.Event())

    def run(
        self, project: str, document: Document, words: list[str], stop: threading.Event
    ) -> None:
        try:
            self.compose.run(project, document, words, stop)
        except WorldError as error:
            raise WorldError(hidden(str(error), self.passwords)) from None


class Deployment:
    """`up` may run on another thread than `close`, which stops it."""

    sidecars: Mapping[str, Sidecar] = {}  # by the names of the blueprint's containers

    def __init__(self, source: Source) -> None:
        self.source = source
        self._resources: Resources | None = None
        self._stop = threading.Event()
        self._busy = threading.Lock()

    def up(self) -> None:
        with self._busy:
            if self._stop.is_set():  # it is up already, or closed
                return
            self._resources = resources = Resources(self.source.engine, self.source.tools_image)
            networks = Networks(resources, self.source.blueprint)
            self.sidecars = networks.add_sidecars()
            document = self._document(resources, self._copy_files(resources, networks))
            document = json.loads(networks.moved(json.dumps(document, default=str)))
            try:
                self.source.run(resources.name, document, ["up", "-d", "--no-build"], self._stop)
            except WorldError as error:
                hint = "A service that needs the outside can be left out by --without SERVICE"
                raise WorldError(f"{str(error).rstrip('.')}. {hint}") from None

    def container(self, name: str) -> str:
        assert self._resources is not None
        return f"{self._resources.name}.{name}"

    def state(self, name: str) -> dict[str, Any]:
        with asked_to(f"describe {name}"):
            return dict(self.source.engine.inspect_container(self.container(name))["State"])

    def log(self, name: str) -> str:
        with asked_to(f"give the log of {name}"):
            log = self.source.engine.logs(self.container(name), tail=_LOG_LINES)
        return hidden(log.decode(errors="replace"), self.source.passwords)

    def stop_starting(self) -> None:
        self._stop.set()

    def close(self) -> None:
        self.stop_starting()
        with self._busy:
            resources, self._resources = self._resources, None
            if resources is not None:
                resources.close()

    def _copy_files(self, resources: Resources, networks: Networks) -> str:
        """Into a volume, which the engine can remove whoever comes to own them. Give its path."""
        if not self.source.files.names:
            return ""
        engine, name = resources.engine, f"{resources.name}-files"
        with asked_to("copy the stack's files"):
            folder = engine.create_volume(name, labels={LABEL: resources.name})["Mountpoint"]
            holder = resources.new_container(
                "files", self.source.tools_image, ["true"], binds=[f"{name}:/files"]
            )
            engine.put_archive(holder, "/files", self.source.files.archive(networks.moved))
        return str(folder)

    def _document(self, resources: Resources, folder: str) -> Document:
        blueprint, labels = self.source.blueprint, {LABEL: resources.name}
        services = {}
        for name, container in blueprint.containers.items():
            copies = [
                f"{folder}/{self.source.files.names[each.source]}:{each.target}"
                + ":ro" * each.read_only
                for each in container.mounts
            ]
            services[name] = container.definition | {
                "container_name": self.container(name),
                "network_mode": f"container:{self.sidecars[name].shell.container}",
                "volumes": [*container.definition["volumes"], *copies],
                "labels": labels,
                "logging": {"driver": "json-file"},
            }
        volumes = {name: {"labels": labels} for name in blueprint.volumes}
        return {"services": services, "volumes": volumes}
