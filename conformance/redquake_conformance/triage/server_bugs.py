"""The bugs of real servers that we know of. They are in `server_bugs.toml`, and in no profile."""

import tomllib
from functools import cache
from importlib.resources import files

import msgspec

from redquake_conformance.target.target import Target
from redquake_conformance.triage.known import KnownDifference
from redquake_reference.engine.versions import is_among


class ServerBug(KnownDifference, kw_only=True):
    versions: str
    needs_cluster: bool = False


@cache
def server_bugs() -> list[ServerBug]:
    text = files(__package__).joinpath("server_bugs.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text)["difference"], list[ServerBug])


def bugs_of(target: Target) -> list[ServerBug]:
    """Those listed for this very server. Behind a proxy there may be any."""
    release, is_any = target.identity.release, target.identity.hides_its_server
    return [
        bug
        for bug in server_bugs()
        if (is_any or (release is not None and is_among(release, bug.versions)))
        and (target.cluster is not None or not bug.needs_cluster)
    ]
