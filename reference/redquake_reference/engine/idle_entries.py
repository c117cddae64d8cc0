"""Which pending entries XREADGROUP's CLAIM takes, and in which order.

Those that have been idle longest come first. Entries whose times are too close to tell apart on
another server's clock may come in any order, and one that is about due may come or not.
"""

from collections.abc import Callable
from itertools import pairwise

from redquake_reference.engine.context import Context
from redquake_reference.engine.stream import ConsumerGroup, Stream
from redquake_reference.engine.stream_ids import EntryId
from redquake_reference.wire import Plain


def longest_idle(
    ctx: Context,
    stream: Stream,
    group: ConsumerGroup,
    min_idle_ms: int,
    count: int | None,
    listed: Callable[[Plain], list[bytes]] | None,
) -> list[EntryId]:
    """`listed` reads the claimed ids from another server's reply, if there is one to go by."""
    slack_ms = ctx.chooser.slack_ms
    due_ms = ctx.now_ms - min_idle_ms
    sure_ms = due_ms - slack_ms if min_idle_ms else due_ms
    candidates = sorted(
        (delivery.delivered_ms, entry_id)
        for entry_id, delivery in group.pending.items()
        if delivery.delivered_ms <= due_ms + slack_ms and entry_id in stream.entries
    )
    own = [entry_id for time_ms, entry_id in candidates if time_ms <= due_ms][:count]
    if not candidates:
        return own
    if listed is None:
        times_ms = [time_ms for time_ms, _ in candidates]
        if times_ms[-1] > sure_ms or any(b - a <= slack_ms for a, b in pairwise(times_ms)):
            ctx.unspecified()
        return own

    def adopt(seen: Plain) -> list[EntryId] | None:
        left = {bytes(entry_id): (time_ms, entry_id) for time_ms, entry_id in candidates}
        taken = []
        for word in listed(seen)[:count]:
            oldest_ms, _ = next(iter(left.values()), (0, None))
            if word not in left:
                return None
            time_ms, entry_id = left.pop(word)
            if time_ms > oldest_ms + slack_ms:
                return None
            taken.append(entry_id)
        is_whole = len(taken) == count or all(time_ms > sure_ms for time_ms, _ in left.values())
        return taken if is_whole else None

    return ctx.chooser.choose(own, adopt)
