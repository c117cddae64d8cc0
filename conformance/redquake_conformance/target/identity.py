"""What a target says it is, and so which answers are right for it."""

import re
from dataclasses import dataclass

from redquake_reference.engine.profiles import (
    NEWEST,
    PROFILES,
    Profile,
    has_profile,
    nearest_profile,
    release_named_in,
    uncertain_quirks,
)
from redquake_reference.engine.quirks import Quirk
from redquake_reference.engine.quirks.bugs import BugQuirk
from redquake_reference.engine.versions import Release


@dataclass(frozen=True)
class Identity:
    server: str = ""  # in its own words, such as "dragonfly 1.2.3"
    profile: Profile = NEWEST  # what we expect of it at first
    is_lenient: bool = False  # any profile's answer is right
    uncertain: frozenset[Quirk] = frozenset()  # or else, those that it may have or lack
    release: Release | None = None  # if it is Redis or Valkey itself
    hides_its_server: bool = False  # as a proxy does

    def may_flip(self, quirk: Quirk) -> bool:
        return not isinstance(quirk, BugQuirk) and (self.is_lenient or quirk in self.uncertain)

    @property
    def profile_name(self) -> str:
        """Empty if no one profile holds."""
        series = self.profile.release.series
        names = (name for name, each in PROFILES.items() if each.release.series == series)
        return "" if self.is_lenient else next(names, series.name)


def identify(info: object, given: Profile | None, likely: Profile | None) -> Identity:
    """`given` is the user's word. `likely` stands in for that of a target with no profile."""
    text = info.decode("latin-1") if isinstance(info, bytes) else ""
    versions = dict(re.findall(r"^(\w{1,20})_version:(?:\w+-v|v)?(\d[\w.-]{0,30})", text, re.M))
    # Others give a Redis version too, as the one that they imitate.
    name = next((name for name in versions if name not in ("redis", "gcc", "redquake")), "redis")
    server = f"{name} {versions[name]}" if name in versions else ""
    own = release_named_in(server)
    claimed = own or release_named_in(f"redis {versions.get('redis')}")
    is_ours = "redquake" in versions
    # Our own proxy cannot tell what its backends are.
    hides = not server or (is_ours and "\nproxy_shards:" in text)
    release = None if is_ours else own
    if given is not None:
        return Identity(server, given, release=release, hides_its_server=hides)
    if own is not None and has_profile(own) and not hides:
        uncertain = frozenset() if is_ours else uncertain_quirks(own)
        return Identity(server, Profile(own), uncertain=uncertain, release=release)
    nearest = likely or (NEWEST if claimed is None else nearest_profile(claimed))
    return Identity(server, nearest, is_lenient=True, release=release, hides_its_server=hides)
