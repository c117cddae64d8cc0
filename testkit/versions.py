"""Runs a test under each of several profiles."""

import pytest

from redquake_reference.engine.profiles import PROFILES

PROGRAMS = {
    "redis-7.0": "redis-server",
    "redis-7.2": "redis-server-7.2",
    "redis-7.4": "redis-server-7.4",
    "redis-8": "redis-server-8.6",
    "valkey-8.0": "valkey-server",
    "valkey-9": "valkey-server-9.1",
}
NOT_IN_CI = ("redis-server-7.2", "redis-server-7.4")  # no package has them


def _under(names: list[str]) -> pytest.MarkDecorator:
    assert names, "no profile is meant"
    return pytest.mark.parametrize("profile", [PROFILES[name] for name in names], ids=names)


def versions(these: str) -> pytest.MarkDecorator:
    """`@versions("redis 7.4, valkey 9.0")` makes the `profile` fixture each that is meant."""
    return _under([name for name, profile in PROFILES.items() if profile.is_among(these)])


def versions_but(these: str) -> pytest.MarkDecorator:
    return _under([name for name, profile in PROFILES.items() if not profile.is_among(these)])
