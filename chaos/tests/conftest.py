import pytest

from redquake_chaos.explore import search


@pytest.fixture(autouse=True)
def shrinking_has_time(monkeypatch):
    """Or else the length of a shrunk story would depend on the machine's load."""
    monkeypatch.setattr(search, "SHRINK_SECONDS", 600)
