"""Ports, servers and waiting, for every part's tests and for the benchmarks."""

import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

import redis

Answer = TypeVar("Answer")

_PATIENCE_S = 120  # only a test that fails waits so long, however busy the machine is


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        listeners = (socket.create_server(("127.0.0.1", 0)) for _ in range(count))
        return [held.enter_context(listener).getsockname()[1] for listener in listeners]


def wait_until(condition: Callable[[], Answer]) -> Answer:
    """Gives the first true answer. A server that cannot answer yet is asked again."""
    deadline_s = time.monotonic() + _PATIENCE_S
    last_error = None
    while time.monotonic() < deadline_s:
        try:
            if answer := condition():
                return answer
        except (ConnectionError, redis.RedisError) as error:
            last_error = error
        time.sleep(0.01)
    raise TimeoutError(f"{condition} did not come true") from last_error


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(command: Sequence[object], port: int, folder: Path | str) -> Iterator[int]:
    """Runs a server in the folder, with the port in place of `{port}`, and gives the port."""
    words = [str(word).replace("{port}", str(port)) for word in command]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: process.poll() is not None or _is_listening(port))
            if process.returncode is not None:
                raise subprocess.CalledProcessError(process.returncode, words)
            yield port
        finally:
            process.kill()
