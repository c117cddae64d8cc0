"""Trimming a stream, and deleting its entries.

A *policy* says what becomes of the groups' references to an entry. KEEPREF leaves it pending,
DELREF releases it in every group, and ACKED spares an entry that some group still awaits.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import filterfalse, islice, takewhile

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, integer
from redquake_reference.engine.config import STREAM_NODE_ENTRIES
from redquake_reference.engine.context import Context
from redquake_reference.engine.quirks.streams import StreamQuirk
from redquake_reference.engine.stream import Stream
from redquake_reference.engine.stream_ids import MAX_ID, EntryId, parse_id
from redquake_reference.engine.table import WRITES, Group
from redquake_reference.wire import Error, Reply

command = Group("stream")

_DEFAULT_LIMIT_NODES = 100

_POLICIES = (b"KEEPREF", b"DELREF", b"ACKED")
_MISSING, _DELETED, _SPARED = -1, 1, 2


@dataclass(slots=True)
class Trim:
    threshold: int | EntryId | None = None  # MAXLEN or MINID
    approximate: bool = False
    limit: int | None = None
    policy: bytes | None = None

    def take_option(self, ctx: Context, words: Sequence[bytes], at: int) -> int:
        """Read the option at `at`, if it is one of trimming, and give its number of words."""
        option, values = words[at].upper(), words[at + 1 : at + 3]
        if option in _POLICIES and not self.policy and ctx.has(StreamQuirk.TRIMMING_TAKES_A_POLICY):
            self.policy = option
            return 1
        if option not in (b"LIMIT", b"MAXLEN", b"MINID") or not values:
            return 0
        if option == b"LIMIT":
            self.limit = not_negative(values[0], "ERR The LIMIT argument must be >= 0.")
            return 2
        if self.threshold is not None:
            raise Error(
                "ERR syntax error, MAXLEN and MINID options at the same time are not compatible"
            )
        has_sign = len(values) == 2 and values[0] in (b"~", b"=")
        self.approximate = has_sign and values[0] == b"~"
        if option == b"MINID":
            self.threshold = parse_id(values[has_sign])
        else:
            self.threshold = not_negative(values[has_sign], "ERR The MAXLEN argument must be >= 0.")
        return 2 + has_sign

    def check(self, *, required: bool) -> None:
        if self.threshold is None and self.limit:
            raise Error(
                "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy"
            )
        if self.threshold is None and required:
            raise Error("ERR syntax error, XTRIM must be called with a trimming strategy")
        if self.limit is not None and not self.approximate:
            raise Error("ERR syntax error, LIMIT cannot be used without the special ~ option")

    def candidates(self, stream: Stream) -> list[EntryId]:
        """The entries that may go, oldest first. Without `~`, they all must."""
        if self.threshold is None:
            return []
        if isinstance(self.threshold, EntryId):
            excess = stream.entries.bisect_left(self.threshold)
            entry_ids = stream.entries.islice(stop=excess)
        else:
            excess, entry_ids = max(0, len(stream.entries) - self.threshold), iter(stream.entries)
        if self.policy == b"ACKED":
            read_id = min((group.last_id for group in stream.groups.values()), default=MAX_ID)
            entry_ids = filterfalse(stream.is_awaited, takewhile(read_id.__ge__, entry_ids))
        return list(islice(entry_ids, min(excess, self.limit or excess)))

    def own_amount(self, ctx: Context, stream: Stream, most: int) -> int:
        if not self.approximate:
            return most
        # Only older logs hold a `~`, and they were written with the default.
        replays = ctx.engine.is_replaying
        node_entries = STREAM_NODE_ENTRIES if replays else ctx.engine.config.stream_node_entries
        node_entries = node_entries or len(stream.entries) or 1
        if self.limit is None:
            most = min(most, _DEFAULT_LIMIT_NODES * node_entries)
        if most == len(stream.entries) or self.policy in (b"DELREF", b"ACKED"):
            return most
        return most - most % node_entries

    def exactly(self, stream: Stream) -> list[bytes]:
        """Options that repeat the trim just made, whatever the size of a node."""
        return [b"MAXLEN", b"%d" % len(stream.entries), *filter(None, [self.policy])]

    def drop(self, stream: Stream, entry_ids: Sequence[EntryId]) -> None:
        for entry_id in entry_ids:
            del stream.entries[entry_id]
            if self.policy == b"DELREF":
                stream.release_everywhere(entry_id)

    def after_adding(self, ctx: Context, stream: Stream) -> None:
        if entry_ids := self.candidates(stream):
            if self.approximate:
                ctx.unspecified()  # XADD's reply does not tell how many entries went
            self.drop(stream, entry_ids[: self.own_amount(ctx, stream, len(entry_ids))])


def not_negative(word: bytes, error: str) -> int:
    if (number := integer(word)) < 0:
        raise Error(error)
    return number


@command("XTRIM", -4, WRITES, since="5.0.0")
def xtrim(ctx: Context, key: bytes, *words: bytes) -> int:
    trim, at = Trim(), 0
    while at < len(words):
        if not (taken := trim.take_option(ctx, words, at)):
            raise Error(errors.SYNTAX)
        at += taken
    trim.check(required=True)
    stream = ctx.read(key, Stream)
    if stream is None:
        return 0
    entry_ids = trim.candidates(stream)
    most = len(entry_ids)
    amount = trim.own_amount(ctx, stream, most)
    if trim.approximate and most:
        amount = ctx.chooser.choose(amount, lambda seen: seen if 0 <= seen <= most else None)
    if amount:
        trim.drop(stream, entry_ids[:amount])
        ctx.changed(key, b"xtrim")
        if trim.approximate:
            ctx.effect = (b"XTRIM", key, *trim.exactly(stream))
    return amount


@command("XDEL", -3, WRITES, since="5.0.0")
def xdel(ctx: Context, key: bytes, *words: bytes) -> int:
    stream = ctx.read(key, Stream)
    if stream is None:
        return 0
    entry_ids = [parse_id(word) for word in words]
    if deleted := sum(map(stream.delete, entry_ids)):
        ctx.changed(key, b"xdel")
    return deleted


@command("XDELEX", -5, WRITES, since="redis 8.2")
def xdelex(ctx: Context, key: bytes, *words: bytes) -> Reply:
    stream = ctx.read(key, Stream)
    policy, id_words = _parse_policy_and_ids(words)
    if stream is None:
        return [_MISSING] * len(id_words)
    entry_ids = [parse_id(word) for word in id_words]
    with _one_event(ctx, key, stream):
        return [_delete(ctx, key, stream, entry_id, policy) for entry_id in entry_ids]


@command("XACKDEL", -6, WRITES, since="redis 8.2")
def xackdel(ctx: Context, key: bytes, group_name: bytes, *words: bytes) -> Reply:
    stream = ctx.read(key, Stream)
    policy, id_words = _parse_policy_and_ids(words)
    if stream is None or group_name not in stream.groups:
        return [_MISSING] * len(id_words)

    def acknowledge(entry_id: EntryId) -> int:
        if not stream.groups[group_name].release(entry_id):
            return _MISSING
        ctx.db.changed(key, breaks_watch=False)
        return _SPARED if _delete(ctx, key, stream, entry_id, policy) == _SPARED else _DELETED

    entry_ids = [parse_id(word) for word in id_words]
    with _one_event(ctx, key, stream):
        return [acknowledge(entry_id) for entry_id in entry_ids]


@contextmanager
def _one_event(ctx: Context, key: bytes, stream: Stream) -> Iterator[None]:
    length = len(stream.entries)
    yield
    if len(stream.entries) < length:
        ctx.db.notify(key, b"xdel")


def _parse_policy_and_ids(words: Sequence[bytes]) -> tuple[bytes | None, list[bytes]]:
    policy, id_words = None, []
    options = Options(words)
    for option in options:
        if option in _POLICIES and policy is None:
            policy = option
        elif option == b"IDS" and options.left:
            count = integer(
                options.value(), 1, error="ERR Number of IDs must be a positive integer"
            )
            if count > options.left:
                raise Error("ERR The `numids` parameter must match the number of arguments")
            id_words = [options.value() for _ in range(count)]
        else:
            raise Error(errors.SYNTAX)
    return policy, id_words


def _delete(
    ctx: Context, key: bytes, stream: Stream, entry_id: EntryId, policy: bytes | None
) -> int:
    if policy == b"ACKED" and stream.is_awaited(entry_id):
        return _SPARED
    if policy == b"DELREF" and stream.release_everywhere(entry_id):
        ctx.db.changed(key, breaks_watch=False)
    if not stream.delete(entry_id):
        return _MISSING
    ctx.changed(key, None)
    return _DELETED
