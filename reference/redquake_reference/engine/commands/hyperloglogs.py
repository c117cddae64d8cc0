"""PFADD, PFCOUNT and PFMERGE.

Our answers are Redis's to the last digit. Another server may hash differently, or keep an exact
set, so its answers are judged against the elements themselves: a small sketch carries their hashes
beside its bytes. They never change our own answers.
"""

from array import array
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TypeAlias

from redquake_reference.engine import errors
from redquake_reference.engine.cardinality import REGISTERS, element_hash, register_and_rank
from redquake_reference.engine.context import Context
from redquake_reference.engine.hyperloglog import MAGIC, HyperLogLog, cache_count, cached_count
from redquake_reference.engine.table import ALL_KEYS, GROWS, READS, Group
from redquake_reference.engine.values import Sketch, Structure
from redquake_reference.wire import OK, Error, Loose, Reply

command = Group("hyperloglog")

# Up to this many elements, any sketch must be exact. Two of them share a register once in 16,384.
EXACT_UP_TO = 10

_MAX_WITNESSES = 256
# Six standard deviations of the gap between two sketches that hash differently.
_RELATIVE_ERROR = 0.07
# A batch that raises this many of our registers raises at least one under any hash.
_SURELY_NOTICED = 32

_Stored: TypeAlias = bytes | bytearray | None
# The hashes of all of a sketch's elements, or None if they are not known.
_Witnesses: TypeAlias = Sequence[int] | None


def _stored(ctx: Context, key: bytes) -> _Stored:
    value = ctx.db.get(key)
    if isinstance(value, Structure):
        raise Error(errors.WRONG_TYPE)
    if value is not None and not isinstance(value, Sketch) and value.startswith(MAGIC):
        ctx.unspecified()  # another server need not read Redis's format
    return value


def _decode(value: _Stored) -> HyperLogLog:
    return HyperLogLog() if value is None else HyperLogLog.decode(value)


def _witnesses(value: _Stored) -> _Witnesses:
    if value is None:
        return ()
    return value.witnesses if isinstance(value, Sketch) else None


def _united(parts: Sequence[_Witnesses]) -> _Witnesses:
    known = [part for part in parts if part is not None]
    union = dict.fromkeys(chain.from_iterable(known))
    return array("Q", union) if len(known) == len(parts) and len(union) <= _MAX_WITNESSES else None


def _merged(values: Iterable[_Stored]) -> HyperLogLog:
    first, *others = map(_decode, values)
    for other in others:
        first.merge(other)
    return first


def _keep(ctx: Context, key: bytes, data: bytes | bytearray, witnesses: _Witnesses) -> None:
    if key not in ctx.db.values:
        ctx.db.notify(key, b"new")
    sketch = ctx.db.values[key] = Sketch(data)
    sketch.witnesses = witnesses


@command("PFADD", -2, GROWS, since="2.8.9")
def pfadd(ctx: Context, key: bytes, *elements: bytes) -> int:
    value = _stored(ctx, key)
    sketch, hashes = _decode(value), [element_hash(element) for element in elements]
    raised = sum(sketch.raise_to(*register_and_rank(hashed)) for hashed in hashes)
    before = _witnesses(value)
    after = _united([before, hashes])
    allowed = (1,) if value is None else _allowed_to_add(before, hashes, raised)
    altered = int(value is None or raised > 0)
    if allowed != (altered,):
        altered = ctx.chooser.choose(altered, lambda seen: seen if seen in allowed else None)
    _keep(ctx, key, sketch.encode() if value is None or raised else value, after)
    if altered or raised:
        ctx.db.changed(key, b"pfadd" if altered else None, breaks_watch=bool(altered))
    return altered


def _allowed_to_add(before: _Witnesses, hashes: Sequence[int], raised: int) -> tuple[int, ...]:
    """What PFADD may answer. In a larger sketch, an old element can hide a new one."""
    if set(hashes).issubset(before or ()):
        return (0,)
    is_small = before is not None and len(before) < EXACT_UP_TO
    return (1,) if raised >= (1 if is_small else _SURELY_NOTICED) else (0, 1)


@command("PFCOUNT", -2, READS, ALL_KEYS, since="2.8.9")
def pfcount(ctx: Context, *keys: bytes) -> Reply:
    values = [_stored(ctx, key) for key in keys]
    witnesses = _united([_witnesses(value) for value in values])
    if len(values) > 1 or values[0] is None:
        count = _merged(values).count()
    else:
        count = _count_with_cache(ctx, keys[0], values[0])
    return Loose(count, lambda seen: seen == count or seen in _honest_counts(count, witnesses))


def _count_with_cache(ctx: Context, key: bytes, value: bytes | bytearray) -> int:
    count = cached_count(value)
    if count is None:
        count = HyperLogLog.decode(value).count()
        if ctx.engine.is_replica and not ctx.engine.is_replaying:
            return count
        data = ctx.db.values[key] = value if isinstance(value, bytearray) else bytearray(value)
        cache_count(data, count)
        if key in ctx.db.watchers:
            ctx.chooser.unspecified(effect=True)  # only a server with such a cache breaks the WATCH
        ctx.db.changed(key)
        ctx.engine.record(ctx.db, (b"PFCOUNT", key))  # the cached count is part of the string
    return count


def _honest_counts(own: int, witnesses: _Witnesses) -> range:
    if witnesses is None:
        error = 2 + int(own * _RELATIVE_ERROR)
        return range(max(0, own - error), own + error + 1)
    exact = len(witnesses)
    lost = 0 if exact <= EXACT_UP_TO else 2 + int(exact * _RELATIVE_ERROR / 2)
    # An estimator adds the collisions that it expects, also when there were none.
    return range(exact - lost, exact + exact**2 // REGISTERS + 1)


@command("PFMERGE", -2, GROWS, ALL_KEYS, since="2.8.9")
def pfmerge(ctx: Context, *keys: bytes) -> Reply:
    values = [_stored(ctx, key) for key in keys]
    witnesses = _united([_witnesses(value) for value in values])
    _keep(ctx, keys[0], _merged(values).encode(), witnesses)
    ctx.changed(keys[0], b"pfadd")
    return OK
