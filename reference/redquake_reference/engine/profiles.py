"""A profile is a server and a version, from which its commands, options and quirks follow."""

from dataclasses import dataclass, replace
from functools import cache

from redquake_reference.engine.quirks import Quirk
from redquake_reference.engine.table import COMMANDS, Table, table_of
from redquake_reference.engine.versions import Release, is_among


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

    def flipping(self, *quirks: Quirk) -> "Profile":
        return replace(self, flipped=self.flipped.symmetric_difference(quirks))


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
