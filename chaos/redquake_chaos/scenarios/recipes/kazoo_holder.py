"""One client's kazoo, which has threads and sockets of its own, and so runs in a process."""

from kazoo.client import KazooClient
from kazoo.exceptions import LockTimeout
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
