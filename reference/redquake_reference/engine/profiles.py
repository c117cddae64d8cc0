"""A profile is a server and a version, from which its commands, options and quirks follow."""

import re
from dataclasses import dataclass, replace
from functools import cache

from redquake_core.errors import UsageError
from redquake_reference.engine.quirks import Quirk, every_quirk
from redquake_reference.engine.table import COMMANDS, Table, table_of
from redquake_reference.engine.versions import FORK, Release, is_among, parse_version
from redquake_reference.wire.encoding import DoubleFormat, format_double, format_shortest


@dataclass(frozen=True)
class Profile:
    release: Release
    flipped: frozenset[Quirk] = frozenset()  # where a server is seen to answer as another release

    def __contains__(self, quirk: object) -> bool:
        assert isinstance(quirk, Quirk)
        return self.is_among(quirk.versions) != (quirk in self.flipped)

    def is_among(self, versions: str) -> bool:
        return is_among(self.release, versions)

    @property
    def commands(self) -> Table:
        return _commands(self.release)

    @property
    def double_format(self) -> DoubleFormat:
        """It is no quirk, since conformance compares scores as numbers."""
        return format_shortest if self.is_among("7.2") else format_double

    def flipping(self, *quirks: Quirk) -> "Profile":
        return replace(self, flipped=self.flipped.symmetric_difference(quirks))

    def differences_from(self, other: "Profile") -> list[Quirk]:
        return [quirk for quirk in every_quirk() if (quirk in self) != (quirk in other)]


@cache
def _commands(release: Release) -> Table:
    return table_of(release, COMMANDS)


# The releases that the tests and benchmarks compare the engine with.
PROFILES = {
    "redis-7.0": Profile(Release("redis", (7, 0, 15))),
    "redis-7.2": Profile(Release("redis", (7, 2, 6))),
    "redis-7.4": Profile(Release("redis", (7, 4, 1))),
    "redis-8": Profile(Release("redis", (8, 6, 2))),
    "valkey-8.0": Profile(Release("valkey", (8, 0, 1))),
    "valkey-9": Profile(Release("valkey", (9, 1, 2))),
}
OLDEST = PROFILES["redis-7.0"]
NEWEST = PROFILES["redis-8"]

_NAME = re.compile(r"(redis|valkey)-(\d{1,3}\.\d{1,3}(?:\.\d{1,3})?)", re.ASCII)


def _tested(server: str) -> list[Release]:
    """Oldest first. Valkey's begin at the fork."""
    releases = [each.release for each in PROFILES.values() if each.release.server == server]
    return [Release(server, FORK), *releases] if server == "valkey" else releases


def has_profile(release: Release) -> bool:
    tested = _tested(release.server)
    return bool(tested) and tested[0].series <= release.series <= tested[-1].series


@cache
def profile_named(name: str) -> Profile:
    """One of `PROFILES`, or a release among them, such as redis-8.2 or valkey-8.0.2."""
    if name in PROFILES:
        return PROFILES[name]
    match = _NAME.fullmatch(name)
    if not match or not has_profile(release := Release(match[1], parse_version(match[2]))):
        raise UsageError(
            f"no profile is called {name!r}; there are {', '.join(PROFILES)}, "
            "and the releases between them, such as redis-8.2"
        )
    if release != release.series:
        return Profile(release)
    tested = (each for each in _tested(release.server) if each.series == release)
    return Profile(next(tested, Release(release.server, (*release.version, 0))))


def nearest_profile(release: Release) -> Profile:
    if has_profile(release):
        return Profile(release)
    oldest, *_, newest = _tested(release.server)
    return Profile(oldest if release < oldest else newest)


def uncertain_quirks(release: Release) -> frozenset[Quirk]:
    """Between two tested releases we cannot be sure where a change came, or was backported."""
    tested = _tested(release.server)
    before = [each for each in tested if each <= release][-1:]
    after = [each for each in tested if each >= release][:1]
    own = Profile(release)
    return frozenset(q for each in before + after for q in own.differences_from(Profile(each)))


def release_named_in(text: str) -> Release | None:
    """Such as "Redis 7.0.15 at redis://host"."""
    match = re.match(r"(redis|valkey) (\d{1,3}\.\d{1,3}\.\d{1,3})\b", text.lower(), re.ASCII)
    return Release(match[1], parse_version(match[2])) if match else None
