import math
import sys
from pathlib import Path

import pytest

from redquake_conformance.triage import investigation
from testkit.real_cluster import real_cluster

PLANTED_SERVER = Path(__file__).parents[2] / "testkit" / "planted" / "server_bugs.py"
PLANTED_SHARDS = PLANTED_SERVER.with_name("shard_bugs.py")


@pytest.fixture(autouse=True)
def _shrinking_to_the_end(monkeypatch):
    """A story that is cut short by the clock is longer, and may blame another command."""
    monkeypatch.setattr(investigation, "SHRINK_SECONDS", math.inf)


@pytest.fixture(scope="module")
def cluster(need):
    """The URLs of a real cluster's three primaries."""
    with real_cluster(need("redis-server")) as urls:
        yield urls


@pytest.fixture
def planted(start):
    """planted("COPY:shares") gives the URL of a bundled server with those bugs."""
    return lambda *bugs: (
        f"redis://127.0.0.1:{start(sys.executable, PLANTED_SERVER, *bugs, '--port', '{port}')}"
    )
