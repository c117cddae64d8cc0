"""Entries that were delivered but not yet acknowledged: listing, acknowledging and claiming."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import INT64_MAX, Options, integer
from redquake_reference.engine.context import Context
from redquake_reference.engine.quirks.streams import StreamQuirk
from redquake_reference.engine.stream import ConsumerGroup, Delivery, Stream, signed
from redquake_reference.engine.stream_ids import MIN_ID, EntryId, parse_end, parse_id, parse_start
from redquake_reference.engine.table import READS, WRITES, Group
from redquake_reference.wire import NULL_ARRAY, Error, Plain, Reply, Unordered

command = Group("stream")

_SCANNED_PER_CLAIM = 10
_COUNT_THAT_FITS_MEMORY = 2**24


def _find_group(ctx: Context, key: bytes, name: bytes) -> tuple[Stream, ConsumerGroup]:
    stream = ctx.read(key, Stream)
    if stream is None or name not in stream.groups:
        raise Error(
            f"NOGROUP No such key '{errors.text(key)}' or consumer group '{errors.text(name)}'"
        )
    return stream, stream.groups[name]


def _idle_enough(
    ctx: Context, delivery: Delivery, min_idle_ms: int, adopt: Callable[[Plain], bool]
) -> bool:
    """Where that is too close to call on another server's clock, its reply decides."""
    if min_idle_ms <= 0:
        return True
    spare_ms = ctx.now_ms - delivery.delivered_ms - min_idle_ms
    if -ctx.chooser.slack_ms <= spare_ms < ctx.chooser.slack_ms:
        return ctx.chooser.choose(spare_ms >= 0, adopt)
    return spare_ms >= 0


def _mentions(items: Plain, entry_id: EntryId) -> int:
    """How often a reply lists the id, whether alone or at the head of a row."""
    return [item[0] if isinstance(item, list) else item for item in items].count(bytes(entry_id))


@command("XACK", -4, WRITES, since="5.0.0")
def xack(ctx: Context, key: bytes, group_name: bytes, *words: bytes) -> int:
    stream = ctx.read(key, Stream)
    if stream is None or group_name not in stream.groups:
        return 0
    entry_ids = [parse_id(word) for word in words]
    released = sum(map(stream.groups[group_name].release, entry_ids))
    if released:
        ctx.db.changed(key, breaks_watch=False)
    return released


@command("XPENDING", -3, READS, since="5.0.0")
def xpending(ctx: Context, key: bytes, group_name: bytes, *words: bytes) -> Reply:
    if not words:
        return _summary(_find_group(ctx, key, group_name)[1])
    min_idle_ms = 0
    if not 3 <= len(words) <= 6:
        raise Error(errors.SYNTAX)
    if words[0].upper() == b"IDLE":
        min_idle_ms, words = integer(words[1]), words[2:]
        if len(words) < 3:
            raise Error(errors.SYNTAX)
    count, start, end = max(0, integer(words[2])), parse_start(words[0]), parse_end(words[1])
    _, group = _find_group(ctx, key, group_name)
    if len(words) == 3:
        entry_ids = group.pending.irange(start, end)
    elif consumer := group.consumers.get(words[3]):
        entry_ids = consumer.pending.irange(start, end)
    else:
        return []

    def is_listed(entry_id: EntryId) -> bool:
        delivery = group.pending[entry_id]
        return _idle_enough(ctx, delivery, min_idle_ms, lambda seen: _mentions(seen, entry_id) > 0)

    def row(entry_id: EntryId) -> Reply:
        delivery = group.pending[entry_id]
        idle_ms = ctx.roughly(max(0, ctx.now_ms - delivery.delivered_ms))
        return [bytes(entry_id), delivery.consumer.name, idle_ms, delivery.count]

    return [row(entry_id) for entry_id in islice(filter(is_listed, entry_ids), count)]


def _summary(group: ConsumerGroup) -> Reply:
    if not group.pending:
        return [0, None, None, NULL_ARRAY]
    owners = [consumer for consumer in group.consumers_by_name() if consumer.pending]
    return [
        len(group.pending),
        bytes(next(iter(group.pending))),
        bytes(next(reversed(group.pending))),
        Unordered([consumer.name, b"%d" % len(consumer.pending)] for consumer in owners),
    ]


@dataclass(slots=True)
class _Claim:
    """The terms of one XCLAIM or XAUTOCLAIM, and what it has taken so far."""

    consumer: bytes
    min_idle_ms: int
    delivered_ms: int
    just_ids: bool = False
    force: bool = False
    delivery_count: int = -1
    last_id: EntryId = MIN_ID
    taken: list[EntryId] = field(default_factory=list)
    is_by_stranger: bool = False

    def begin(self, ctx: Context, group: ConsumerGroup) -> None:
        self.is_by_stranger = self.consumer not in group.consumers
        if ctx.has(StreamQuirk.CONSUMERS_HAVE_ACTIVE_TIME):
            group.visit(self.consumer, ctx.now_ms)

    def take(self, ctx: Context, group: ConsumerGroup, entry_id: EntryId) -> None:
        count = self.delivery_count
        if count < 0:
            earlier = group.pending.get(entry_id)
            count = signed((earlier.count if earlier else 1) + (not self.just_ids))
        consumer = group.visit(self.consumer, ctx.now_ms)
        consumer.active_ms = ctx.now_ms
        group.assign(entry_id, Delivery(consumer, self.delivered_ms, count))
        self.taken.append(entry_id)

    def end(self, ctx: Context, key: bytes, group: ConsumerGroup) -> None:
        has_joined = self.is_by_stranger and self.consumer in group.consumers
        ctx.db.changed(key, b"xgroup-createconsumer" if has_joined else None, breaks_watch=False)

    def reply(self, stream: Stream) -> Reply:
        return [bytes(each) if self.just_ids else stream.entry_reply(each) for each in self.taken]


def _number(ctx: Context, word: bytes, name: str) -> int:
    return integer(word, error=f"ERR Invalid {name} argument for {ctx.command.name}")


@command("XCLAIM", -6, WRITES, since="5.0.0")
def xclaim(
    ctx: Context, key: bytes, group_name: bytes, consumer: bytes, min_idle: bytes, *words: bytes
) -> Reply:
    stream, group = _find_group(ctx, key, group_name)
    claim = _Claim(consumer, _number(ctx, min_idle, "min-idle-time"), ctx.now_ms)
    entry_ids = _leading_ids(words)
    _parse_claim_options(ctx, claim, words[len(entry_ids) :])
    group.last_id = max(group.last_id, claim.last_id)
    claim.begin(ctx, group)

    def is_due(entry_id: EntryId) -> bool:
        if entry_id not in group.pending:
            return claim.force
        return _idle_enough(
            ctx,
            group.pending[entry_id],
            claim.min_idle_ms,
            lambda seen: _mentions(seen, entry_id) > claim.taken.count(entry_id),
        )

    for entry_id in entry_ids:
        if entry_id not in stream.entries:
            group.release(entry_id)
        elif is_due(entry_id):
            claim.take(ctx, group, entry_id)
    claim.end(ctx, key, group)
    return claim.reply(stream)


def _leading_ids(words: Sequence[bytes]) -> list[EntryId]:
    entry_ids = []
    for word in words:
        try:
            entry_ids.append(parse_id(word))
        except Error:
            break
    return entry_ids


def _parse_claim_options(ctx: Context, claim: _Claim, words: Sequence[bytes]) -> None:
    options = Options(words)
    for option in options:
        if option == b"FORCE":
            claim.force = True
        elif option == b"JUSTID":
            claim.just_ids = True
        elif option == b"IDLE" and options.left:
            claim.delivered_ms = ctx.now_ms - _number(ctx, options.value(), "IDLE option")
        elif option == b"TIME" and options.left:
            claim.delivered_ms = _number(ctx, options.value(), "TIME option")
        elif option == b"RETRYCOUNT" and options.left:
            claim.delivery_count = _number(ctx, options.value(), "RETRYCOUNT option")
        elif option == b"LASTID" and options.left:
            claim.last_id = parse_id(options.value())
        else:
            raise Error(f"ERR Unrecognized XCLAIM option '{errors.text(words[-options.left - 1])}'")
    if not 0 <= claim.delivered_ms <= ctx.now_ms:
        claim.delivered_ms = ctx.now_ms


@command("XAUTOCLAIM", -6, WRITES, since="6.2.0")
def xautoclaim(
    ctx: Context, key: bytes, group_name: bytes, consumer: bytes, min_idle: bytes, *words: bytes
) -> Reply:
    claim = _Claim(consumer, _number(ctx, min_idle, "min-idle-time"), ctx.now_ms)
    start, count = parse_start(words[0]), 100
    options = Options(words[1:])
    for option in options:
        if option == b"COUNT":
            count = integer(options.value(), 1, INT64_MAX // 16, "ERR COUNT must be > 0")
        elif option == b"JUSTID":
            claim.just_ids = True
        else:
            raise Error(errors.SYNTAX)
    stream, group = _find_group(ctx, key, group_name)
    if count > _COUNT_THAT_FITS_MEMORY:
        ctx.unspecified()  # Redis sets room aside for that many ids, and refuses if it cannot
    claim.begin(ctx, group)

    def is_due(entry_id: EntryId) -> bool:
        delivery = group.pending[entry_id]
        return _idle_enough(
            ctx, delivery, claim.min_idle_ms, lambda seen: _mentions(seen[1], entry_id) > 0
        )

    deleted: list[Reply] = []
    cursor = None
    scan_bound = _scan_bound(ctx, group, start, count)
    for scanned, entry_id in enumerate(list(islice(group.pending.irange(start), scan_bound + 1))):
        if scanned == scan_bound or len(claim.taken) + len(deleted) == count:
            cursor = entry_id
            break
        if entry_id not in stream.entries:
            group.release(entry_id)
            deleted.append(bytes(entry_id))
        elif is_due(entry_id):
            claim.take(ctx, group, entry_id)
    claim.end(ctx, key, group)
    return [bytes(cursor or MIN_ID), claim.reply(stream), deleted]


def _scan_bound(ctx: Context, group: ConsumerGroup, start: EntryId, count: int) -> int:
    """How many entries to look at. Where there are too many, a server may pause where it likes."""
    own = count * _SCANNED_PER_CLAIM
    available = len(group.pending) - group.pending.bisect_left(start)
    if available <= own:
        return own

    def adopt(seen: Plain) -> int | None:
        ahead = [*map(bytes, group.pending.irange(start)), bytes(MIN_ID)]
        scanned = ahead.index(seen[0])
        return scanned if scanned >= count else None

    return ctx.chooser.choose(own, adopt)
