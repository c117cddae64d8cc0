"""The Docker engine, as the `docker` command would find it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from requests import RequestException

from redquake_core.errors import UsageError
from redquake_worlds.world import WorldError

Engine = docker.APIClient

_CONNECTIONS = 256
_OWN_ID = re.compile(r"/containers/([0-9a-f]{64})/hostname ")


def open_engine() -> Engine:
    try:
        return docker.from_env(max_pool_size=_CONNECTIONS).api
    except DockerException as error:
        if "Permission denied" in str(error):
            raise UsageError(
                "this user may not use the Docker engine; join the group `docker`, or try "
                "--on local"
            ) from None
        raise UsageError(
            "no Docker engine answers; start one or set DOCKER_HOST "
            "(on Debian or Ubuntu: apt install docker.io), or try --on local"
        ) from None


@contextmanager
def asked_to(deed: str) -> Iterator[None]:
    """What the engine fails to do is never a finding."""
    try:
        yield
    except APIError as error:
        raise WorldError(f"Docker could not {deed}: {error.explanation}") from None
    except (DockerException, RequestException) as error:
        raise WorldError(f"the Docker engine went away, when asked to {deed}: {error}") from None


def own_container(engine: Engine) -> dict[str, Any] | None:
    """The one that we run in, if it is this engine's."""
    with suppress(FileNotFoundError, NotFound):
        if found := _OWN_ID.search(Path("/proc/self/mountinfo").read_text()):
            return dict(engine.inspect_container(found[1]))
    return None
