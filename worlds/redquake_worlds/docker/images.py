"""The images that a run needs. None is pulled; ours are built from the running code."""

import hashlib
import io
import os
import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

from docker.errors import APIError, NotFound

from redquake_core.errors import UsageError
from redquake_worlds.docker.engine import Engine, archive, asked_to, own_container
from redquake_worlds.docker.resources import Resources

OURS = "org.redquake.image"  # the label of one that has nft and the bundled nodes
PYTHON = "python3"

_USUAL_BASE = "python:3.12-slim"
_PACKAGES = ("redquake_core", "redquake_reference", "redquake_worlds")
_TOOLS = """FROM {base}
RUN (command -v nft && command -v redis-server) \
    || (apt-get update && apt-get install -y --no-install-recommends nftables redis-server)
"""
_NODES = """FROM {base}
RUN python3 -m pip install --no-cache-dir lupa msgspec sortedcontainers
COPY packages /opt/redquake
RUN python3 -m compileall -q /opt/redquake
ENV PYTHONPATH=/opt/redquake
"""


class Images:
    def __init__(self, engine: Engine, given: str | None) -> None:
        self._engine = engine
        self._given = given
        at_hand = [] if given is None else [given]
        with asked_to("look for an image"):
            if running_in := own_container(engine):
                at_hand.append(running_in["Image"])
            self._ours = next(filter(self._is_ours, at_hand), None)

    @property
    def is_foreign(self) -> bool:
        return self._given not in (None, self._ours)

    @cached_property
    def tools(self) -> str:
        """It has a shell, nft and redis-server."""
        if self._ours is not None:
            return self._ours
        return self._built(
            "tools", _TOOLS, os.environ.get("REDQUAKE_BASE_IMAGE") or _USUAL_BASE, {}
        )

    @cached_property
    def bundled(self) -> str:
        return self._ours or self._built("nodes", _NODES, self.tools, _own_code())

    def holding(self, program: str) -> str:
        return self.bundled if program == PYTHON else self._given or self.tools

    def has(self, program: str) -> bool:
        """By starting it, as an image may have no shell to ask."""
        with closing(Resources(self._engine, self.tools)) as resources:
            command = [program, "--version"]
            trial = resources.new_container(
                "trial", self.holding(program), command, network_mode="none"
            )
            with asked_to(f"look for {program}"), suppress(APIError):
                self._engine.start(trial)
                return True
        return False

    def _is_ours(self, image: str) -> bool:
        return OURS in (self._inspect(image)["Config"].get("Labels") or {})

    def _inspect(self, image: str) -> dict[str, Any]:
        try:
            return dict(self._engine.inspect_image(image))  # type: ignore[no-untyped-call]
        except NotFound:
            raise UsageError(f"there is no image {image}; get it by: docker pull {image}") from None

    def _built(self, name: str, recipe: str, base: str, content: Mapping[str, bytes]) -> str:
        """Its tag comes from all that goes into it, so it is built once and is never stale."""
        with asked_to("build our image"):
            context = archive({"Dockerfile": recipe.format(base=base).encode(), **content})
            digest = hashlib.sha256(self._inspect(base)["Id"].encode() + context).hexdigest()
            tag = f"redquake-{name}:{digest[:12]}"
            if not self._engine.images(tag):
                print(f"redquake: building the image {tag}, once", file=sys.stderr)
                self._build(tag, context, base)
        return tag

    def _build(self, tag: str, context: bytes, base: str) -> None:
        said = ""
        for news in self._engine.build(
            fileobj=io.BytesIO(context), custom_context=True, tag=tag, forcerm=True, decode=True
        ):
            if "error" in news:
                raise UsageError(
                    f"cannot build our image on {base}, which takes apt and pip and their "
                    f"registries; REDQUAKE_BASE_IMAGE names another base. {said or news['error']}"
                )
            if "error" in (line := news.get("stream", "")).lower():
                said = line.replace("\x1b[91m", "").replace("\x1b[0m", "").strip().split("\n")[-1]


def _own_code() -> dict[str, bytes]:
    folders = (Path(str(files(package))) for package in _PACKAGES)
    return {
        f"packages/{path.relative_to(folder.parent)}": path.read_bytes()
        for folder in folders
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
