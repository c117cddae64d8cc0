"""The processes that a search runs on, here or on a Dask cluster, and how they stop."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent import futures
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import ExitStack
from itertools import islice
from typing import Self, TypeVar

from redquake_chaos.execute.dask_cluster import DaskExecutor, WorkersLost, dask_executor
from redquake_core.cores import jobs_or_cores

T = TypeVar("T")

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_INTERRUPT_POLL_S = 0.1


class ProcessPool:
    """While it is entered, Ctrl-C or SIGTERM only sets `interrupted`. More of them end the run."""

    def __init__(self, jobs: int | None = None, scheduler: str | None = None) -> None:
        self.interrupted = False
        self._jobs_asked_for = jobs
        self.jobs = jobs_or_cores(jobs)
        self._scheduler = scheduler
        self._executor: Executor | None = None
        self._on_exit = ExitStack()

    def __enter__(self) -> Self:
        if self._scheduler is not None:
            self._executor, workers = self._on_exit.enter_context(dask_executor(self._scheduler))
            self.jobs = self._jobs_asked_for or workers
        if threading.current_thread() is threading.main_thread():
            for number in _STOP_SIGNALS:
                self._on_exit.callback(signal.signal, number, signal.signal(number, self._notice))
        return self

    def __exit__(self, *exception: object) -> None:
        self._on_exit.close()

    def in_order(
        self, tasks: Iterable[Callable[[], T]], *, prefer_here: bool = False
    ) -> Generator[T, None, None]:
        """Give each task's result in turn, however many processes work ahead, until Ctrl-C."""
        tasks = iter(tasks)
        if self._scheduler is None and (prefer_here or self.jobs == 1):
            yield from (task() for task in tasks if not self.interrupted)
        ahead: deque[Future[T]] = deque()
        try:
            while not self.interrupted:
                ahead.extend(map(self._submit, islice(tasks, 2 * self.jobs - len(ahead))))
                if not ahead:
                    return
                futures.wait([ahead[0]], _INTERRUPT_POLL_S)
                if ahead[0].done():
                    yield self._result(ahead.popleft())
                elif isinstance(self._executor, DaskExecutor):
                    self._executor.check_for_workers()
        except futures.BrokenExecutor:
            raise WorkersLost("a worker process died; try fewer --jobs") from None
        except futures.CancelledError:
            raise WorkersLost(f"the Dask scheduler at {self._scheduler} went away") from None
        finally:
            # A signal may have killed the workers too, and Python 3.11 then trips on what is
            # cancelled. Closing the pool drops those tasks all the same.
            while ahead and not self.interrupted:
                ahead.pop().cancel()

    def _result(self, future: Future[T]) -> T:
        if isinstance(self._executor, DaskExecutor):
            return self._executor.result_of(future)
        return future.result()

    def _submit(self, task: Callable[[], T]) -> Future[T]:
        if self._executor is None:
            self._executor = ProcessPoolExecutor(
                self.jobs, multiprocessing.get_context("spawn"), initializer=_end_with_parent
            )
            self._on_exit.callback(self._executor.shutdown, cancel_futures=True)
        # This may start a worker, which inherits the mask and so never hears a Ctrl-C.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return self._executor.submit(task)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _notice(self, number: int, frame: object) -> None:
        if not self.interrupted:
            self.interrupted = True
        elif self._executor is None:
            raise KeyboardInterrupt
        else:  # raising inside an executor's waits would hang the exit; the next one kills us
            signal.signal(number, signal.SIG_DFL)


def _end_with_parent() -> None:
    """Even after a SIGKILL, when the parent can tell nobody to stop."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
