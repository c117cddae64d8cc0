import sys
from pathlib import Path

import pytest

PLANTED_SERVER = Path(__file__).parents[2] / "benchmarks" / "planted_server.py"


@pytest.fixture
def planted(start):
    """planted("COPY:shares") gives the URL of a bundled server with those bugs."""
    return lambda *bugs: (
        f"redis://127.0.0.1:{start(sys.executable, PLANTED_SERVER, *bugs, '--port', '{port}')}"
    )
