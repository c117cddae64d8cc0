import pytest

from redquake_chaos.explore.shrink import shrinker


@pytest.fixture(autouse=True)
def shrinking_has_time(monkeypatch):
    """Or else the length of a shrunk story would depend on the machine's load."""
    monkeypatch.setattr(shrinker, "_BACKSTOP", 60)
