"""For tests of servers that run as real processes."""

import time
from contextlib import suppress
from pathlib import Path

import redis

KEPT_FOLDERS = Path(__file__).parent / "stored" / "format-1"


def wait_until(condition):
    deadline_s = time.monotonic() + 60
    while True:
        with suppress(redis.RedisError):
            if result := condition():
                return result
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


def client(port, **options):
    return redis.from_url(f"redis://127.0.0.1:{port}", socket_timeout=30, **options)
