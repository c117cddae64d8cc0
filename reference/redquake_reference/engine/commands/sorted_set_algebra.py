"""Unions, intersections and differences of sorted sets, in which a plain set's scores are 1."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, integer, one_of
from redquake_reference.engine.context import Context
from redquake_reference.engine.members import difference, intersection
from redquake_reference.engine.scores import list_whole, read_scored
from redquake_reference.engine.set import Set
from redquake_reference.engine.sorted_set import SortedSet
from redquake_reference.engine.strtod import exact_double
from redquake_reference.engine.table import GROWS, READS, CountedKeys, Group
from redquake_reference.wire import Error, Reply

command = Group("sorted-set")

Source = Set | SortedSet


def _zero_for_nan(number: float) -> float:
    return 0.0 if math.isnan(number) else number


_AGGREGATES: dict[bytes, Callable[[float, float], float]] = {
    b"SUM": lambda total, term: _zero_for_nan(total + term),
    b"MIN": min,
    b"MAX": max,
}


@dataclass
class Request:
    sources: list[Source]
    weights: list[float]
    aggregate: bytes = b"SUM"
    with_scores: bool = False
    limit: int = 0

    @classmethod
    def parse(cls, ctx: Context, key_count_word: bytes, words: Sequence[bytes]) -> "Request":
        name = ctx.command.name
        key_count = integer(key_count_word)
        if key_count < 1:
            raise Error(f"ERR at least 1 input key is needed for '{name.lower()}' command")
        if key_count > len(words):
            raise Error(errors.SYNTAX)
        request = cls([_read_source(ctx, key) for key in words[:key_count]], [1.0] * key_count)
        weighs = name.removesuffix("STORE") in ("ZUNION", "ZINTER")
        options = Options(words[key_count:])
        for option in options:
            if option == b"WEIGHTS" and weighs and options.left >= key_count:
                error = "ERR weight value is not a float"
                request.weights = [
                    exact_double(ctx, options.value(), error) for _ in range(key_count)
                ]
            elif option == b"AGGREGATE" and weighs:
                request.aggregate = one_of(options.value(), *_AGGREGATES)
            elif option == b"WITHSCORES" and not name.endswith(("STORE", "CARD")):
                request.with_scores = True
            elif option == b"LIMIT" and name.endswith("CARD"):
                request.limit = integer(options.value(), low=0, error="ERR LIMIT can't be negative")
            else:
                raise Error(errors.SYNTAX)
        return request


def _read_source(ctx: Context, key: bytes) -> Source:
    value = ctx.db.get(key)
    return value if isinstance(value, Set) else read_scored(ctx, key)


def _score_in(source: Source, member: bytes) -> float:
    return source.scores[member] if isinstance(source, SortedSet) else 1.0


def _combine(name: str, request: Request) -> SortedSet:
    sources = request.sources
    if "DIFF" in name:
        return SortedSet((member, _score_in(sources[0], member)) for member in difference(sources))
    # Redis takes the smallest source first, which shows in how a sum is rounded.
    weighted = sorted(zip(sources, request.weights, strict=True), key=lambda pair: len(pair[0]))
    common = list(intersection(sources)) if "INTER" in name else None
    terms: dict[bytes, list[float]] = {}
    for source, weight in weighted:
        for member in source if common is None else common:
            term = _score_in(source, member) * weight
            # An intersection lets the NaN of 0 * inf through, unless it is the first term.
            keeps_nan = common is not None and member in terms
            terms.setdefault(member, []).append(term if keeps_nan else _zero_for_nan(term))
    aggregate = _AGGREGATES[request.aggregate]
    result = SortedSet((member, reduce(aggregate, terms[member])) for member in terms)
    for member in terms:
        if common is not None and _has_nan_term(weighted, member):
            result.margins[member] = math.inf
        elif request.aggregate == b"SUM" and (margin := _sum_margin(terms[member])):
            result.margins[member] = margin
    return result


def _has_nan_term(weighted: Sequence[tuple[Source, float]], member: bytes) -> bool:
    """Whether the score depends on which source is taken first."""
    products = (_score_in(source, member) * weight for source, weight in weighted)
    return len(weighted) > 1 and any(map(math.isnan, products))


def _sum_margin(terms: Sequence[float]) -> float:
    """How much the sum can change with the order of its terms."""
    if len(terms) < 3:
        return 0
    size = sum(abs(term) for term in terms if math.isfinite(term))
    infinities = {term for term in terms if math.isinf(term)}
    if math.isinf(size) or len(infinities) > 1:
        return math.inf
    unit = math.ulp(size)
    if infinities or all(term % unit == 0 for term in terms):
        return 0
    return 2 * len(terms) * unit


@command("ZUNION", -3, READS, CountedKeys(1), since="6.2.0")
@command("ZINTER", -3, READS, CountedKeys(1), since="6.2.0")
@command("ZDIFF", -3, READS, CountedKeys(1), since="6.2.0")
def combine(ctx: Context, key_count: bytes, *words: bytes) -> Reply:
    request = Request.parse(ctx, key_count, words)
    return list_whole(ctx, _combine(ctx.command.name, request), with_scores=request.with_scores)


@command("ZUNIONSTORE", -4, GROWS, CountedKeys(2, destination=True), since="2.0.0")
@command("ZINTERSTORE", -4, GROWS, CountedKeys(2, destination=True), since="2.0.0")
@command("ZDIFFSTORE", -4, GROWS, CountedKeys(2, destination=True), since="6.2.0")
def combine_and_store(ctx: Context, destination: bytes, key_count: bytes, *words: bytes) -> int:
    result = _combine(ctx.command.name, Request.parse(ctx, key_count, words))
    ctx.store(destination, result)
    return len(result)


@command("ZINTERCARD", -3, READS, CountedKeys(1), since="7.0.0")
def zintercard(ctx: Context, key_count: bytes, *words: bytes) -> int:
    request = Request.parse(ctx, key_count, words)
    return sum(1 for _ in islice(intersection(request.sources), request.limit or None))
