"""The user's own Compose, version 1.29 or 2."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from redquake_core.errors import UsageError
from redquake_core.text import printable
from redquake_worlds.options import environment_without_password
from redquake_worlds.world import WorldError

Document = dict[str, Any]  # a Compose file

_OLDEST = (1, 29)
_USUAL_ENGINE = "unix:///var/run/docker.sock"
_POLL_S = 0.2
_LAST_LINES = 4
# Compose goes on to quote the value, which is often a password with a dollar sign in it.
_QUOTED_VALUE = re.compile(r"(nvalid interpolation format for [^:\n]*)[\s\S]*")
_PROGRESS = re.compile(r"\.\.\. *(done)?$|(Creat|Start|Wait)(ing|ed) *$|Healthy *$")


@dataclass(frozen=True)
class Compose:
    program: tuple[str, ...]
    filters_profiles: bool  # version 1 lists the services of every profile

    @classmethod
    def find(cls) -> Self:
        for program in (("docker", "compose"), ("docker-compose",)):
            if shutil.which(program[0]) is None:
                continue
            asked = _run([*program, "version", "--short"])
            if asked.returncode == 0 and (found := re.search(r"(\d+)\.(\d+)", asked.stdout)):
                if (version := (int(found[1]), int(found[2]))) < _OLDEST:
                    raise UsageError(f"--compose needs Compose 1.29 or later, not {found[0]}")
                return cls(program, version > _OLDEST)
        raise UsageError("--compose needs `docker compose` or `docker-compose`, and found neither")

    def resolve(self, paths: Sequence[Path]) -> Document:
        """As `up` would see it: merged, with variables filled in, and of the active profiles.

        A dollar sign is still written twice, as it must be for Compose to read it again.
        """
        for path in paths:
            if not path.is_file():
                raise UsageError(f"--compose {path}: no such file")
        files = [word for path in paths for word in ("-f", str(path.absolute()))]
        asked = _run([*self.program, *files, "config"])
        if asked.returncode != 0:
            why = _QUOTED_VALUE.sub(r"\1; write a dollar sign as $$", asked.stderr)
            raise UsageError(f"Compose cannot read {paths[0]}: {_last_lines(why)}")
        document: Document = yaml.safe_load(asked.stdout)
        folder = paths[0].absolute().parent
        name = _setting("COMPOSE_PROJECT_NAME", folder) or folder.name
        document.setdefault("name", re.sub(r"[^-_a-z0-9]", "", name.lower()))
        if not self.filters_profiles:
            active = _setting("COMPOSE_PROFILES", folder).split(",")
            document["services"] = _of_profiles(document.get("services") or {}, active)
        return document

    def run(
        self, project: str, document: Document, words: Sequence[str], stop: threading.Event
    ) -> None:
        """The file goes by a pipe, as it may hold passwords. No `.env` of the user's applies."""
        environment = {
            name: value
            for name, value in environment_without_password().items()
            if not name.startswith("COMPOSE_") and name != "DOCKER_CONTEXT"
        }
        environment["COMPOSE_HTTP_TIMEOUT"] = "300"
        environment["DOCKER_HOST"] = os.environ.get("DOCKER_HOST") or _USUAL_ENGINE  # as ours
        text: str | None = json.dumps(document, ensure_ascii=False, default=str)
        with subprocess.Popen(
            [*self.program, "--ansi", "never", "-p", project, "-f", "-", *words],
            cwd=Path(__file__).parent,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                while not stop.is_set():
                    sending, text = text, None
                    with suppress(subprocess.TimeoutExpired):
                        said = process.communicate(sending, _POLL_S)[0]
                        if process.returncode == 0:
                            return
                        raise WorldError(f"Compose's `{words[0]}` failed: {_last_lines(said)}")
                raise WorldError(f"Compose's `{words[0]}` was stopped")
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)  # `docker` runs Compose as its child


def _run(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", check=False
    )


def _last_lines(said: str) -> str:
    lines = [line.strip() for line in said.splitlines() if not _PROGRESS.search(line)]
    return printable(" | ".join([*filter(None, lines)][-_LAST_LINES:]))


def _setting(name: str, folder: Path) -> str:
    """One of Compose's own, which it also takes from `.env`."""
    text = ""
    with suppress(OSError):
        text = (folder / ".env").read_text(errors="replace")
    found = re.findall(rf"""^(?:export )?{name} *= *["']?([^"'\s#]*)""", text, re.MULTILINE)
    return os.environ.get(name, found[-1] if found else "")


def _of_profiles(services: Mapping[str, Any], active: Sequence[str]) -> dict[str, Any]:
    return {
        name: service
        for name, service in services.items()
        if not service.get("profiles") or {"*", *service["profiles"]} & {*active}
    }
