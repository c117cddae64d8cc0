"""The bugs of real servers that we know of. They are in `server_bugs.toml`, and in no profile."""

import tomllib
from functools import cache
from importlib.resources import files

import msgspec

from redquake_conformance.oracle.difference import CRASH
from redquake_conformance.target.target import Target
from redquake_conformance.triage.known import KnownDifference
from redquake_reference.engine.quirks import every_quirk
from redquake_reference.engine.quirks.bugs import BugQuirk
from redquake_reference.engine.versions import is_among

_STRANDS_KEYS = "a known bug of this server makes keys with them that DEL cannot reach"


class ServerBug(KnownDifference, kw_only=True):
    versions: str
    # One of these three takes a search past it.
    quirk: str = ""  # the name of one that, when flipped, makes the model do as the server does
    unrouted: str = ""  # a command that any node of a cluster runs, whoever owns its key
    request: str = ""  # one of REQUESTS: which is not sent again once the bug has shown
    harms_others: bool = False  # its story makes other clients' commands fail

    @property
    def crashes(self) -> bool:
        return self.cause.endswith(CRASH.detail)

    @property
    def needs_disposable(self) -> bool:
        return self.harms_others or bool(self.unrouted)

    @property
    def needs_cluster(self) -> bool:
        return any(step.node is not None for step in self.steps or ())

    def is_listed_for(self, target: Target) -> bool:
        """Behind a proxy there may be any server, and what some profile does passes anyway."""
        if self.needs_cluster and target.cluster is None:
            return False
        release = target.identity.release
        if release is None:
            return target.identity.hides_its_server and self.quirk in BugQuirk.__members__
        return is_among(release, self.versions)

    def get_past(self, target: Target) -> None:
        if self.unrouted:
            target.left_out[self.unrouted] = _STRANDS_KEYS
        elif self.request:
            target.avoided_requests.add(self.request)
        else:
            quirks = {quirk.name: quirk for quirk in every_quirk()}
            target.profile = target.profile.flipping(quirks[self.quirk])


@cache
def server_bugs() -> list[ServerBug]:
    text = files(__package__).joinpath("server_bugs.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text)["difference"], list[ServerBug])


def bugs_of(target: Target) -> list[ServerBug]:
    return [bug for bug in server_bugs() if bug.is_listed_for(target)]
