"""Which of a user's exceptions a fault explains, and how the others are shown."""

import re
import traceback
from collections.abc import Iterable

from redquake_worlds.sim.runtime.stacks import without_ours

# By name, so that none of these libraries need be installed. Their errors for a wrong argument are
# left out, as no fault explains those.
_KNOWN = frozenset(
    {
        "builtins.ConnectionError",
        "builtins.TimeoutError",
        "kazoo.exceptions.KazooException",
        "kazoo.handlers.threading.KazooTimeoutError",
        "pika.exceptions.AMQPError",
        "pottery.exceptions.PotteryError",
        "pottery.exceptions.PrimitiveError",
        "redis.exceptions.RedisClusterException",
        "redis.exceptions.RedisError",
        "redis_lock.AlreadyAcquired",
        "redis_lock.AlreadyStarted",
        "redis_lock.NotAcquired",
        "valkey.exceptions.ValkeyClusterException",
        "valkey.exceptions.ValkeyError",
    }
)
_WRONG_USE = frozenset({"redis.exceptions.DataError", "valkey.exceptions.DataError"})
_ADDRESS = re.compile(r"( at )?0x[0-9a-f]{8,}")
_MAX_SUMMARY = 200


def is_explained(error: BaseException, listed: tuple[type[BaseException], ...]) -> bool:
    if isinstance(error, listed):
        return True
    if isinstance(error, BaseExceptionGroup):
        return all(is_explained(each, listed) for each in error.exceptions)
    ancestry = {f"{each.__module__}.{each.__qualname__}" for each in type(error).__mro__}
    return bool(ancestry & _KNOWN) and not ancestry & _WRONG_USE


def summary_of(error: BaseException) -> str:
    """One line, and the same in every run: so with no object's address."""
    message = without_addresses(str(error).partition("\n")[0])[:_MAX_SUMMARY]
    return type(error).__name__ + (f": {message}" if message else "")


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("", text)


def traceback_of(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    _hide_our_frames(report)
    return "".join(report.format())


def stack_of_waiting(frames: Iterable[traceback.FrameSummary]) -> str:
    lines = traceback.format_list(without_ours(frames))
    return "".join(["It was waiting here (most recent call last):\n", *lines])


def _hide_our_frames(report: traceback.TracebackException) -> None:
    report.stack[:] = without_ours(report.stack)
    for related in (report.__cause__, report.__context__, *(report.exceptions or ())):
        if related is not None:
            _hide_our_frames(related)
