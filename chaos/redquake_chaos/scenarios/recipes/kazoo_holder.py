"""The process in which one client's kazoo runs. See `ChildProcess` for how it is asked."""

import json
import socket
import sys

from kazoo.client import KazooClient
from kazoo.exceptions import KazooException, LockTimeout
from kazoo.handlers.threading import KazooTimeoutError
from kazoo.recipe.lock import Lock

_SEQUENCE_DIGITS = 10


class Holder:
    _lock: Lock

    def prepare(self, hosts: str, session_s: float) -> None:
        self._client = KazooClient(hosts, timeout=session_s, randomize_hosts=False)

    def acquire(self, wait_s: float) -> int | None:
        """The number of the lock's node, which is higher for each holder than for the last."""
        self._client.start()
        self._lock = self._client.Lock("/lock")
        try:
            return (
                int(self._lock.node[-_SEQUENCE_DIGITS:])
                if self._lock.acquire(timeout=wait_s)
                else None
            )
        except LockTimeout:
            return None

    def release(self) -> None:
        self._lock.release()


def serve(line: socket.socket) -> None:
    holder = Holder()
    while packet := line.recv(4096):
        method, *arguments = json.loads(packet)
        try:
            answer = {"result": getattr(holder, method)(*arguments)}
        except (KazooException, KazooTimeoutError) as error:
            answer = {"error": type(error).__name__}
        line.send(json.dumps(answer).encode())


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
