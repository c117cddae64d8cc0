"""Writes whose effect is left in place, each on keys of its own, so that none hides another."""

from collections.abc import Sequence
from random import Random

from redquake_conformance.generate.composer import Composer, Steps
from redquake_conformance.generate.moves import via_script
from redquake_conformance.story.bulk import series, step_of
from redquake_conformance.story.steps import Step
from redquake_conformance.target.safety import CALLING_SCRIPTS
from redquake_reference.engine import Flag

WAITER = 1  # its replies are read at the end

_READ = "XREADGROUP GROUP g c COUNT 2 STREAMS @ >"
_GROUP = "XADD @ 1-1 f a; XADD @ 2-1 f b; XADD @ 3-1 g c; XGROUP CREATE @ g 0"
# `@` and `%` are keys, and a line that starts with `&` waits on another connection.
_BY_GROUP = {
    "string": (
        *("SET @ VALUE", "SET @ ODD", "SET @ ODD PX 500000", "SETRANGE @ 20000 a"),
        *("SET @ 1 PX 1; INCR %", "SET @ 1.1; INCRBYFLOAT @ 0.2", "SET @ a PX 30; PERSIST @"),
    ),
    "list": (
        *("RPUSH @ [m#]", "RPUSH @ ODD VALUE ODD", "&BLPOP @ 0.3; RPUSH @ a b"),
        "&BLMOVE @ % LEFT RIGHT 0.3; RPUSH @ a b",
    ),
    "set": (
        *("SADD @ [#]", "SADD @ ODD ODD", "SADD @ VALUE", "SADD @ [m#]; SPOP @; SPOP @ 5"),
        "SADD @ a b c d e f g h; EVAL CALL 1 @ SPOP",
    ),
    "hash": (
        *("HSET @ [f# #]", "HSET @ ODD ODD f VALUE"),
        "HSET @ a 1 b 2 c 3; HPEXPIRE @ 500000 FIELDS 2 a b; HPERSIST @ FIELDS 1 b",
        "HSET @ [f# #]; HEXPIRE @ 5000 FIELDS 1 f1",
    ),
    "sorted-set": (
        *("ZADD @ [#.1 m#]", "ZADD @ 1 VALUE 2 ODD", "&BZPOPMIN @ 0.3; ZADD @ 1 a 2 b"),
        "ZADD @ inf a -inf b 0.30000000000000004 c 1e-300 d 9007199254740993 e",
    ),
    "stream": (
        *(f"{_GROUP}; {_READ}", f"{_GROUP}; {_READ}; XACK @ g 1-1; XCLAIM @ g d 0 2-1"),
        *(f"{_GROUP}; XDEL @ 3-1", f"{_GROUP}; XTRIM @ MAXLEN 0", "XADD @ * f VALUE ODD ODD"),
        f"{_GROUP}; {_READ}; XDEL @ 1-1; XGROUP CREATE @ h 1-1; XGROUP CREATE @ i $",
        *("XGROUP CREATE @ g $ MKSTREAM", f"{_GROUP}; XGROUP CREATECONSUMER @ g idle"),
    ),
}
_ODD = (
    *(b"", b"0", b"-0", b"007", b"+1", b"1 ", b"1.0", b"-1", b"127", b"128", b"-129", b"32768"),
    *(b"2147483648", b"-2147483649", b"9223372036854775807", b"-9223372036854775808"),
    *(b"9223372036854775808", b"a\r\nb", b"\x00", b"\xff\xfe", b"*1\r\n$4\r\n", b"a" * 300),
)
_LENGTHS = (63, 64, 65, 255, 256, 4096, 16_383, 16_384, 65_536)
# Just past where a server may change its encoding, or begin another chunk.
_SIZES = (129, 4100, 20, 513, 1030, 10_010, 260, 2050)


def next_write(c: Composer, number: int) -> Steps:
    """The write whose turn it is, with what it needs; sometimes in a transaction or a script."""
    draw = c.draw
    draw.keys = [b"k%d:%d%b" % (key, number, draw.tag) for key in (1, 2, 3)]
    c.free_client()
    syntax = c.command_set.next_in_turn("kept", Flag.WRITE)
    if draw.chance(0.1):
        syntax = c.syntax("scripting") or syntax
    yield from c.prepare(syntax)
    for _ in range(draw.pick((1, 1, 2))):
        write = c.command(syntax, c.prepared_key, setting="kept")
        if draw.chance(0.15) and c.command_set.has("MULTI", "EXEC"):
            yield from (c.step(b"MULTI"), write, c.step(b"EXEC"))
        else:
            yield c.step(*via_script(c, write.command)) if draw.chance(0.15) else write


def odd_data(
    random: Random, groups: Sequence[str], lap: int, *, may_be_large: bool
) -> list[list[Step]]:
    """Values at the limits of encodings, and states that take several commands to reach.

    Each lap has them all, with collections of another size.
    """
    sizes = [size for size in _SIZES if may_be_large or size < 1000]
    texts = [text for group in groups for text in _BY_GROUP.get(group, ())]
    random.shuffle(texts)
    lengths = (*_LENGTHS, *[1_100_000] * may_be_large)
    return [
        _written_out(random, text, number, sizes[lap % len(sizes)], random.choice(lengths))
        for number, text in enumerate(texts, 100)
    ]


def _written_out(random: Random, text: str, number: int, items: int, length: int) -> list[Step]:
    text = text.replace("@", f"k4:{number}").replace("%", f"k5:{number}")
    text = text.replace("[", series(1, items, "")[:-1]).replace("]", ">")
    text = text.replace("VALUE", f"<{length} bytes>")

    scripts = {b"CALL": CALLING_SCRIPTS[0]}

    def filled(word: bytes) -> bytes:
        return random.choice(_ODD) if word == b"ODD" else scripts.get(word, word)

    steps = (step_of(line.lstrip("&"), WAITER * line.startswith("&")) for line in text.split("; "))
    return [step._replace(command=tuple(map(filled, step.command))) for step in steps]
