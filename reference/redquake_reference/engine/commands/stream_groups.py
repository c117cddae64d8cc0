"""XGROUP: making and removing consumer groups and consumers."""

from collections.abc import Sequence

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, integer
from redquake_reference.engine.context import Context
from redquake_reference.engine.help import add_help
from redquake_reference.engine.quirks.streams import StreamQuirk
from redquake_reference.engine.stream import ConsumerGroup, Stream
from redquake_reference.engine.stream_ids import MIN_ID, parse_id, parse_position
from redquake_reference.engine.table import GROWS, WRITES, Group, KeyRange
from redquake_reference.wire import OK, Error, Reply

command = Group("stream", KeyRange(2, 2))
add_help(command, "XGROUP", since="5.0.0")


def named_group(stream: Stream, key: bytes, name: bytes) -> ConsumerGroup:
    if name not in stream.groups:
        raise Error(
            f"NOGROUP No such consumer group '{errors.text(name)}' for key name "
            f"'{errors.text(key)}'"
        )
    return stream.groups[name]


def _existing_stream(ctx: Context, key: bytes) -> Stream:
    stream = ctx.read(key, Stream)
    if stream is None:
        raise Error(
            "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may "
            "want to use the MKSTREAM option to create an empty stream automatically."
        )
    return stream


def _parse_options(ctx: Context, words: Sequence[bytes]) -> tuple[bool, int | None]:
    """MKSTREAM and ENTRIESREAD."""
    may_create, entries_read = False, -1
    options = Options(words)
    for option in options:
        if option == b"MKSTREAM" and ctx.command.name == "XGROUP CREATE":
            may_create = True
        elif option == b"ENTRIESREAD" and options.left:
            if (entries_read := integer(options.value())) < -1:
                raise Error("ERR value for ENTRIESREAD must be positive or -1")
        else:
            raise errors.wrong_subcommand_arity(ctx.arguments)
    return may_create, None if entries_read == -1 else entries_read


def _capped(ctx: Context, stream: Stream, entries_read: int | None) -> int | None:
    is_too_many = entries_read is not None and 0 <= stream.entries_added < entries_read
    if is_too_many and ctx.has(StreamQuirk.ENTRIES_READ_IS_CAPPED):
        return stream.entries_added
    return entries_read


@command("XGROUP CREATE", -5, GROWS, since="5.0.0")
def create(ctx: Context, key: bytes, name: bytes, id_word: bytes, *words: bytes) -> Reply:
    may_create, entries_read = _parse_options(ctx, words)
    stream = ctx.read(key, Stream) if may_create else _existing_stream(ctx, key)
    if len(words) > 3:
        raise errors.wrong_subcommand_arity(ctx.arguments)
    end_id = stream.last_id if stream else MIN_ID
    last_id = end_id if id_word == b"$" else parse_id(id_word)
    if stream and name in stream.groups:
        raise Error("BUSYGROUP Consumer Group name already exists")
    opened = ctx.open(key, Stream)
    opened.groups[name] = ConsumerGroup(last_id, _capped(ctx, opened, entries_read))
    ctx.db.changed(key, b"xgroup-create", breaks_watch=stream is None)
    return OK


@command("XGROUP SETID", -5, WRITES, since="5.0.0")
def setid(ctx: Context, key: bytes, name: bytes, id_word: bytes, *words: bytes) -> Reply:
    _, entries_read = _parse_options(ctx, words)
    stream = _existing_stream(ctx, key)
    group = named_group(stream, key, name)
    if len(words) > 2:
        raise errors.wrong_subcommand_arity(ctx.arguments)
    group.last_id = stream.last_id if id_word == b"$" else parse_position(id_word)
    group.entries_read = _capped(ctx, stream, entries_read)
    ctx.db.changed(key, b"xgroup-setid", breaks_watch=False)
    return OK


@command("XGROUP DESTROY", 4, WRITES, since="5.0.0")
def destroy(ctx: Context, key: bytes, name: bytes) -> int:
    stream = _existing_stream(ctx, key)
    if name not in stream.groups:
        return 0
    stream.remove_group(name)
    ctx.db.changed(key, b"xgroup-destroy", breaks_watch=False)
    return 1


@command("XGROUP CREATECONSUMER", 5, GROWS, since="6.2.0")
def create_consumer(ctx: Context, key: bytes, group_name: bytes, name: bytes) -> int:
    group = named_group(_existing_stream(ctx, key), key, group_name)
    if name in group.consumers:
        return 0
    group.visit(name, ctx.now_ms)
    ctx.db.changed(key, b"xgroup-createconsumer", breaks_watch=False)
    return 1


@command("XGROUP DELCONSUMER", 5, WRITES, since="5.0.0")
def delete_consumer(ctx: Context, key: bytes, group_name: bytes, name: bytes) -> int:
    group = named_group(_existing_stream(ctx, key), key, group_name)
    consumer = group.consumers.pop(name, None)
    if consumer is None:
        return 0
    for entry_id in consumer.pending:
        del group.pending[entry_id]
    ctx.db.changed(key, b"xgroup-delconsumer", breaks_watch=False)
    return len(consumer.pending)
