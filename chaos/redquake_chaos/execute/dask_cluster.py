"""A Dask cluster, as a `concurrent.futures` executor."""

import importlib.metadata
import logging
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from typing import Any, TypeVar

from redquake_core.errors import UsageError
from redquake_core.version import VERSION

T = TypeVar("T")

_CONNECT_TIMEOUT_S = 5
_WORKERS_RETURN_WITHIN_S = 20  # time enough for Dask to restart one

# A worker may have many threads, but simulations in one process share its Lua.
_ONE_AT_A_TIME = threading.Lock()


class WorkersLost(Exception):
    """A search has no processes left to run on. The message says what became of them."""


@contextmanager
def dask_executor(address: str) -> Iterator[tuple[Executor, int]]:
    """The executor, and how many workers it has."""
    with _connect(address) as client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT_S)
        except TimeoutError:
            raise UsageError(f"the Dask scheduler at {address} has no workers") from None
        versions = client.run(importlib.metadata.version, "redquake", on_error="return")
        for worker, version in versions.items():
            if version != VERSION:
                raise UsageError(f"the Dask worker at {worker} needs redquake {VERSION} installed")
        yield DaskExecutor(client, address), len(versions)


class DaskExecutor(Executor):
    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address
        self._empty_since_s: float | None = None
        self._executor: Executor = client.get_executor(pure=False)

    def submit(self, task: Callable[..., T], /, *args: Any, **options: Any) -> Future[T]:
        if self._client.status != "running":
            raise CancelledError
        return self._executor.submit(_run_alone, task, *args, **options)

    def result_of(self, future: Future[T]) -> T:
        try:
            return future.result()
        except importlib.import_module("distributed").KilledWorker:
            raise WorkersLost(
                f"the Dask workers of {self._address} keep dying; their logs may say why"
            ) from None

    def check_for_workers(self) -> None:
        """Call this while waiting, since Dask itself would wait for ever for a worker to come."""
        if self._client.scheduler_info().get("workers"):
            self._empty_since_s = None
        elif self._empty_since_s is None:
            self._empty_since_s = time.monotonic()
        elif time.monotonic() - self._empty_since_s > _WORKERS_RETURN_WITHIN_S:
            raise WorkersLost(f"the Dask scheduler at {self._address} has no workers left")


def _run_alone(task: Callable[..., T], *args: Any, **options: Any) -> T:
    with _ONE_AT_A_TIME:
        return task(*args, **options)


def _connect(address: str) -> Any:
    try:
        distributed = importlib.import_module("distributed")
    except ImportError:
        raise UsageError("--scheduler needs Dask: pip install distributed") from None
    for handler in logging.getLogger("distributed").handlers:
        handler.setLevel(logging.CRITICAL)  # what goes wrong is said in one line
    try:
        distributed.comm.resolve_address(address)  # a client that is half made cannot be closed
        with warnings.catch_warnings(action="ignore"):
            return distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except OSError:
        raise UsageError(f"no Dask scheduler answers at {address}") from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"--scheduler {address}: {error}") from None
