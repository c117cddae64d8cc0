"""The Docker engine, as the `docker` command would find it, and files as it takes them."""

import io
import re
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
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
def asked_to(action: str) -> Iterator[None]:
    """Turns the engine's errors into `WorldError`, so that they are never findings."""
    try:
        yield
    except APIError as error:
        raise WorldError(f"Docker could not {action}: {error.explanation}") from None
    except (DockerException, RequestException) as error:
        raise WorldError(f"the Docker engine went away, when asked to {action}: {error}") from None


def own_container(engine: Engine) -> dict[str, Any] | None:
    """The one that we run in, if it is this engine's."""
    with suppress(FileNotFoundError, NotFound):
        if found := _OWN_ID.search(Path("/proc/self/mountinfo").read_text()):
            return dict(engine.inspect_container(found[1]))
    return None


def archive(files: Mapping[str, bytes], folders: Iterable[str] = ()) -> bytes:
    """Any user may change them, as an image may run as any. The same files give the same bytes."""
    parents = {str(folder) for name in files for folder in PurePosixPath(name).parents[:-1]}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name in sorted({*folders, *parents}):
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode = tarfile.DIRTYPE, 0o777
            tar.addfile(entry)
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o666
            tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()
