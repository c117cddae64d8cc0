"""For tests of servers that run as real processes."""

from pathlib import Path

import redis

KEPT_FOLDERS = Path(__file__).parent / "stored" / "format-1"


def client(port, **options):
    return redis.from_url(f"redis://127.0.0.1:{port}", socket_timeout=30, **options)
