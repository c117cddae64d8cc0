"""CL.THROTTLE, as in redis-cell: the generic cell rate algorithm.

Each action adds one interval to a backlog, which drains as time passes. An action is refused if it
would take the backlog past the burst. The key holds the time at which the backlog will be gone.
"""

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import INT64_MAX, integer
from redquake_reference.engine.context import Context
from redquake_reference.engine.deadlines import FromClock
from redquake_reference.engine.table import GROWS, Group
from redquake_reference.engine.values import Sketch, Structure
from redquake_reference.wire import Error, Loose, Reply

command = Group("throttle")

_NS_PER_MS = 10**6
_NS_PER_S = 10**9


@command("CL.THROTTLE", -5, GROWS, since="0.1.0")
def throttle(
    ctx: Context, key: bytes, max_burst: bytes, count: bytes, period_s: bytes, *quantities: bytes
) -> Reply:
    if len(quantities) > 1:
        raise errors.wrong_arity(ctx.command.name)
    limit = integer(max_burst, 0, INT64_MAX - 1) + 1
    interval_ns = integer(period_s, low=1) * _NS_PER_S // integer(count, low=1)
    quantity = integer(quantities[0], low=0) if quantities else 1
    now_ns, slack_ns = ctx.now_ms * _NS_PER_MS, ctx.chooser.slack_ms * _NS_PER_MS
    burst_ns, cost_ns = limit * interval_ns, quantity * interval_ns
    if not 0 < burst_ns <= INT64_MAX - now_ns:
        raise Error("ERR the rate or the burst is out of range")

    drained_at_ns = _stored_time_ns(ctx, key)
    backlog_ns = max(0, drained_at_ns - now_ns)
    doubt_ns = slack_ns if drained_at_ns else 0
    excess_ns = backlog_ns + cost_ns - burst_ns
    can_ever_pass = quantity <= limit
    limited = excess_ns > 0
    if can_ever_pass and -doubt_ns < excess_ns <= doubt_ns:
        limited = ctx.chooser.choose(limited, lambda seen: {0: False, 1: True}[seen[0]])
    if not limited and quantity:
        backlog_ns += cost_ns
        deadline_ms = FromClock(ctx.now_ms - -backlog_ns // _NS_PER_MS)
        ctx.db.put(key, Sketch(b"%d" % (now_ns + backlog_ns)), deadline_ms, b"set", b"expire")

    def remaining(error_ns: int) -> int:
        return min(limit, max(0, (burst_ns - backlog_ns + error_ns) // interval_ns))

    return [
        int(limited),
        limit,
        Loose(remaining(0), lambda seen: remaining(-doubt_ns) <= seen <= remaining(doubt_ns)),
        _seconds(excess_ns, doubt_ns) if limited and can_ever_pass else -1,
        _seconds(backlog_ns, doubt_ns),
    ]


def _stored_time_ns(ctx: Context, key: bytes) -> int:
    value = ctx.db.get(key)
    if value is None:
        return 0
    if isinstance(value, Structure):
        raise Error(errors.WRONG_TYPE)
    if not isinstance(value, Sketch):
        ctx.unspecified()  # what a plain string means depends on the server's own format
    return integer(bytes(value))


def _seconds(duration_ns: int, doubt_ns: int) -> Loose:
    """We round up, so that whoever waits this long gets through. Older versions round down."""
    least, most = max(0, (duration_ns - doubt_ns) // _NS_PER_S), _ceiling_s(duration_ns + doubt_ns)
    return Loose(_ceiling_s(duration_ns), lambda seen: least <= seen <= most)


def _ceiling_s(duration_ns: int) -> int:
    return -(-duration_ns // _NS_PER_S)
