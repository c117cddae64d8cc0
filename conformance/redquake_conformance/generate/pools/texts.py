"""Values, members and fields. They come from a small alphabet, so that they meet again."""

from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.pools.numbers import INT64_EDGES
from redquake_conformance.generate.pools.registry import menu, pool
from redquake_conformance.story.steps import LAST_DUMP
from redquake_reference.engine.string_conditions import digest

LETTERS = menu("a a b b c d")
_NUMBERS = menu("1 1 2 2 3 4 5 10 0 -1 -20 100")
_ODD = (
    *(b"a b", b" a", b"a\r\nb", b"\x00", b"a\x00b", b"\xff\xfe", "é€".encode()),
    *menu("A B ab aa ba abc 01 +1 -0 1.0 1.5 1e2 inf 32768 -32769 127 128 4096 nil OK *"),
    *INT64_EDGES[:2],
    *menu("9223372036854775808 2147483648"),
)
_FIELD_COUNTS = (1, 1, 1, 2, 2, 3, 5)
# Where servers change their encoding, or their buffers end.
_LENGTH_LIMITS = (20, 32, 44, 64, 64, 64, 128, 256, 512, 1024, 4096, 8192, 16384, 32768, 65536)


def long_text(draw: Draw) -> bytes:
    length = draw.pick(_LENGTH_LIMITS) + draw.pick((-1, 0, 1, 1, 2, draw.between(-20, 20)))
    letter = draw.pick(LETTERS)
    # Its two ends differ from its middle, so that a cut or a shift shows.
    return (b"<" + (b"0123456789" + letter) * (length // 11 + 1))[: max(1, length - 1)] + b">"


@pool
def value(draw: Draw) -> bytes:
    if draw.chance(draw.big_rate / 4):
        return long_text(draw)
    if draw.chance(draw.edge_rate / 3):
        return b""
    if draw.numbers_only:
        return draw.mix(_NUMBERS, (*INT64_EDGES, b"32768", b"1.5", b"01"))
    return draw.mix(LETTERS if draw.chance(0.65) else _NUMBERS, _ODD)


@pool
def text(draw: Draw) -> bytes:
    """A string's value: often long enough to have ranges, bits and common subsequences."""
    if draw.numbers_only or draw.chance(0.55):
        return value(draw)
    alphabet = draw.pick(
        (b"abc", b"abcdefgh", b"\x00\xff", b"\xff", b"\x00", b"\x00\x01\x80\xf0\xff")
    )
    return bytes(draw.random.choices(alphabet, k=draw.between(2, 18)))


@pool
def member(draw: Draw) -> bytes:
    """Mostly one that the command's first key holds."""
    members = draw.held(draw.command_keys[0]).members if draw.command_keys else []
    if members and draw.chance(0.7):
        chosen = draw.pick(
            [draw.pick(members), draw.pick(members), draw.pick(members), members[-1]]
        )
    else:
        chosen = value(draw)
    draw.hits.append(min(3, members.count(chosen)))
    return chosen


def _counted(draw: Draw, count: int) -> bytes:
    return draw.mix([b"%d" % count], faults=(b"0", b"-1", b"x", b"%d" % (count + 1)))


@pool
def counted_fields(draw: Draw) -> list[bytes]:
    fields = [member(draw) for _ in range(draw.pick(_FIELD_COUNTS))]
    return [_counted(draw, len(fields)), *fields]


@pool
def counted_field_values(draw: Draw) -> list[bytes]:
    count, *fields = counted_fields(draw)
    return [count, *(word for field in fields for word in (field, value(draw)))]


@pool
def held_text(draw: Draw) -> bytes:
    """Mostly what the command's first key holds, or nearly that."""
    same = draw.held(draw.command_keys[0]).text
    if same is None or draw.chance(0.2):
        return text(draw)
    return draw.pick((*[same] * 5, same[:-1], same + b"\x00", same.swapcase()))


@pool
def held_digest(draw: Draw) -> bytes:
    right = digest(held_text(draw))
    return draw.mix([right], [right.upper()], (b"", right[1:], right + b"0"))


@pool
def pattern(draw: Draw) -> bytes:
    edges = menu(r"[^a] [a-b] [b-a] \a \* a** *?* [ [] A ?? m1* *0 [0-9]*")
    return draw.mix(menu("* a* ? *b [ab] a 1* m?"), edges)


@pool
def type_name(draw: Draw) -> bytes:
    return draw.mix(menu("string list hash set zset stream"), menu("STRING List"))


@pool
def client_name(draw: Draw) -> bytes:
    return draw.mix(LETTERS, (b"", b"a-b_c"), (b"a b", b"a\n", b"\xff"))


@pool
def resp2(draw: Draw) -> bytes:
    return draw.mix([b"2"], faults=menu("1 4 x"))


@pool
def resp3(draw: Draw) -> bytes:
    return b"3"


@pool
def payload(draw: Draw) -> bytes:
    return draw.mix([LAST_DUMP], faults=(b"", b"not a payload"))
