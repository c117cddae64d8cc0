"""XINFO."""

from collections.abc import Sequence
from itertools import islice

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import integer
from redquake_reference.engine.commands.stream_groups import named_group
from redquake_reference.engine.commands.stream_producers import existing_stream
from redquake_reference.engine.context import Context
from redquake_reference.engine.help import add_help
from redquake_reference.engine.idempotency import Idempotency
from redquake_reference.engine.quirks.streams import StreamQuirk
from redquake_reference.engine.stream import Consumer, ConsumerGroup, Delivery, Stream
from redquake_reference.engine.stream_lag import lag
from redquake_reference.engine.table import READS, Group, KeyRange
from redquake_reference.wire import Fields, Loose, Reply, Unordered

command = Group("stream", KeyRange(2, 2))
add_help(command, "XINFO", since="5.0.0")

_DEFAULT_FULL_COUNT = 10


def _record(**fields: Reply) -> Fields:
    return Fields(
        item for name, value in fields.items() for item in (name.replace("_", "-").encode(), value)
    )


@command("XINFO GROUPS", 3, READS, since="5.0.0")
def groups(ctx: Context, key: bytes) -> Reply:
    stream = existing_stream(ctx, key)
    return Unordered(
        _record(
            name=name,
            consumers=len(group.consumers),
            pending=len(group.pending),
            last_delivered_id=bytes(group.last_id),
            entries_read=group.entries_read,
            lag=lag(ctx, stream, group),
        )
        for name, group in sorted(stream.groups.items())
    )


@command("XINFO CONSUMERS", 4, READS, since="5.0.0")
def consumers(ctx: Context, key: bytes, group_name: bytes) -> Reply:
    group = named_group(existing_stream(ctx, key), key, group_name)
    return Unordered(_brief_consumer(ctx, consumer) for consumer in group.consumers_by_name())


def _brief_consumer(ctx: Context, consumer: Consumer) -> Fields:
    def since(then_ms: int | None) -> Reply:
        return -1 if then_ms is None else ctx.roughly(max(0, ctx.now_ms - then_ms))

    record = _record(
        name=consumer.name, pending=len(consumer.pending), idle=since(consumer.seen_ms)
    )
    if ctx.has(StreamQuirk.CONSUMERS_HAVE_ACTIVE_TIME):
        record += _record(inactive=since(consumer.active_ms))
    return record


@command("XINFO STREAM", -3, READS, since="5.0.0")
def stream_(ctx: Context, key: bytes, *words: bytes) -> Reply:
    stream = existing_stream(ctx, key)
    if words:
        count = _parse_full_count(ctx, words)
        details = _record(
            entries=[stream.entry_reply(each) for each in islice(stream.entries, count)],
            groups=Unordered(
                _full_group(ctx, stream, name, count) for name in sorted(stream.groups)
            ),
        )
    else:
        details = _record(
            groups=len(stream.groups),
            first_entry=stream.entry_reply(stream.first_id) if stream.entries else None,
            last_entry=stream.entry_reply(stream.top_id) if stream.entries else None,
        )
    tree_keys = min(1, len(stream.entries))  # Redis's own layout: we have no radix tree
    outline = _record(
        length=len(stream.entries),
        radix_tree_keys=Loose(tree_keys, lambda seen: seen >= 0),
        radix_tree_nodes=Loose(tree_keys + 1, lambda seen: seen >= 0),
        last_generated_id=bytes(stream.last_id),
        max_deleted_entry_id=bytes(stream.max_deleted_id),
        entries_added=stream.entries_added,
        recorded_first_entry_id=bytes(stream.first_id),
    )
    if ctx.has(StreamQuirk.XADD_IS_IDEMPOTENT):
        outline += _producers(ctx, stream.idempotency)
    return Fields(outline + details)


def _producers(ctx: Context, idempotency: Idempotency) -> Fields:
    def between(own: int, least: int, most: int) -> Reply:
        return own if least == most else Loose(own, lambda seen: least <= seen <= most)

    # Redis forgets in the background, some time after it is due.
    live = idempotency.live_counts(ctx.now_ms)
    surely_live = idempotency.live_counts(ctx.now_ms + ctx.chooser.slack_ms)
    held = [len(messages) for messages in idempotency.producers.values()]
    return _record(
        idmp_duration=idempotency.duration_s,
        idmp_maxsize=idempotency.max_size,
        pids_tracked=between(len(live), len(surely_live), len(held)),
        iids_tracked=between(sum(live), sum(surely_live), sum(held)),
        iids_added=idempotency.added,
        iids_duplicates=idempotency.duplicates,
    )


def _parse_full_count(ctx: Context, words: Sequence[bytes]) -> int | None:
    """`FULL [COUNT count]`, as the most items to show in each list."""
    names = [word.upper() for word in words[:2]]
    if names == [b"FULL"]:
        return _DEFAULT_FULL_COUNT
    if names != [b"FULL", b"COUNT"] or len(words) != 3:
        raise errors.wrong_subcommand_arity(ctx.arguments)
    count = integer(words[2])
    return _DEFAULT_FULL_COUNT if count < 0 else count or None


def _full_group(ctx: Context, stream: Stream, name: bytes, count: int | None) -> Fields:
    group = stream.groups[name]
    return _record(
        name=name,
        last_delivered_id=bytes(group.last_id),
        entries_read=group.entries_read,
        lag=lag(ctx, stream, group),
        pel_count=len(group.pending),
        pending=[
            [bytes(entry_id), delivery.consumer.name, *_when_and_how_often(ctx, delivery)]
            for entry_id, delivery in islice(group.pending.items(), count)
        ],
        consumers=Unordered(
            _full_consumer(ctx, group, each, count) for each in group.consumers_by_name()
        ),
    )


def _full_consumer(
    ctx: Context, group: ConsumerGroup, consumer: Consumer, count: int | None
) -> Fields:
    record = _record(name=consumer.name, seen_time=ctx.roughly(consumer.seen_ms))
    if ctx.has(StreamQuirk.CONSUMERS_HAVE_ACTIVE_TIME):
        active_ms = consumer.active_ms
        record += _record(active_time=-1 if active_ms is None else ctx.roughly(active_ms))
    record += _record(
        pel_count=len(consumer.pending),
        pending=[
            [bytes(entry_id), *_when_and_how_often(ctx, group.pending[entry_id])]
            for entry_id in islice(consumer.pending, count)
        ],
    )
    return record


def _when_and_how_often(ctx: Context, delivery: Delivery) -> tuple[Reply, Reply]:
    return ctx.roughly(delivery.delivered_ms), delivery.count
