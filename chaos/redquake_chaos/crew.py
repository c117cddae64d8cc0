"""The processes that a search runs on, and how they stop."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import ExitStack
from itertools import islice
from typing import Self, TypeVar

T = TypeVar("T")

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Crew:
    """While it is entered, Ctrl-C or SIGTERM only sets `interrupted`. A second one raises."""

    def __init__(self, jobs: int | None = None) -> None:
        self.interrupted = False
        self._jobs = jobs or usable_cores()
        self._executor: Executor | None = None
        self._on_exit = ExitStack()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in _STOP_SIGNALS:
                self._on_exit.callback(signal.signal, number, signal.signal(number, self._notice))
        return self

    def __exit__(self, *exception: object) -> None:
        self._on_exit.close()

    def in_order(self, tasks: Iterable[Callable[[], T]]) -> Generator[T, None, None]:
        """Give each task's result in turn, however many processes work ahead."""
        tasks = iter(tasks)
        # Many searches end with their first task, sooner than a process could start.
        for task in islice(tasks, None if self._jobs == 1 else 1):
            yield task()
        ahead: deque[Future[T]] = deque()
        try:
            while True:
                ahead.extend(map(self._submit, islice(tasks, 2 * self._jobs - len(ahead))))
                if not ahead:
                    return
                yield ahead.popleft().result()
        finally:
            for future in ahead:
                future.cancel()

    def _submit(self, task: Callable[[], T]) -> Future[T]:
        if self._executor is None:
            self._executor = ProcessPoolExecutor(
                self._jobs, multiprocessing.get_context("spawn"), initializer=_end_with_parent
            )
            self._on_exit.callback(self._executor.shutdown, cancel_futures=True)
        # This may start a worker, which inherits the mask and so never hears a Ctrl-C.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return self._executor.submit(task)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _notice(self, *_: object) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted = True


def _end_with_parent() -> None:
    """Even after a SIGKILL, when the parent can tell nobody to stop."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
