"""The lock service's client for threads: the asyncio one, on a thread of its own."""

import asyncio
import contextlib
import math
import threading
from collections.abc import Coroutine, Iterator
from typing import Any, Self, TypeVar

from redquake_core.errors import UsageError
from redquake_reference.locks.client.asynchronous import (
    DEFAULT_SESSION_TTL_S,
    DEFAULT_TIMEOUT_S,
    AsyncLockClient,
    LockState,
)
from redquake_reference.locks.client.errors import LockError
from redquake_reference.locks.client.session import Grant

T = TypeVar("T")


class LockClient:
    """`AsyncLockClient`'s methods, blocking. Threads may share it; each is an owner of its own."""

    def __init__(
        self,
        *urls: str,
        session_ttl_s: float = DEFAULT_SESSION_TTL_S,
        timeout_s: float = DEFAULT_TIMEOUT_S,
    ) -> None:
        self._client = AsyncLockClient(*urls, session_ttl_s=session_ttl_s, timeout_s=timeout_s)
        self._loop = asyncio.new_event_loop()
        self._closed = asyncio.Event()
        self._thread = threading.Thread(target=self._serve, name="redquake-locks", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextlib.contextmanager
    def lock(
        self, name: str, lease_s: float, wait_s: float = math.inf, owner: str | None = None
    ) -> Iterator[Grant]:
        grant = self.acquire(name, lease_s, wait_s, owner)
        try:
            yield grant
        except BaseException:
            with contextlib.suppress(LockError):
                self.release(grant)
            raise
        self.release(grant)

    def acquire(
        self, name: str, lease_s: float, wait_s: float = math.inf, owner: str | None = None
    ) -> Grant:
        owner = owner or self._client.owner_name(threading.current_thread())
        return self._run(self._client.acquire(name, lease_s, wait_s, owner))

    def extend(self, grant: Grant, lease_s: float) -> None:
        self._run(self._client.extend(grant, lease_s))

    def release(self, grant: Grant) -> int:
        return self._run(self._client.release(grant))

    def read(self, name: str, *, sync: bool = True) -> LockState:
        return self._run(self._client.read(name, sync=sync))

    def close(self) -> None:
        if self._thread.is_alive():
            try:
                self._run(self._client.close())
            finally:
                self._loop.call_soon_threadsafe(self._closed.set)
                self._thread.join()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closed.wait())

    def _run(self, call: Coroutine[Any, Any, T]) -> T:
        if not self._thread.is_alive():  # also in a forked child, which has no such thread
            call.close()
            raise UsageError("this lock client is closed, or belongs to a parent process")
        future = asyncio.run_coroutine_threadsafe(call, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # so that Ctrl-C withdraws a wait
