"""Writes whose effect is left in place, each on keys of its own, so that none hides another."""

from collections.abc import Iterator
from itertools import cycle
from random import Random

from redquake_conformance.generate.changed_forms import plainest
from redquake_conformance.generate.command_set import CommandSet
from redquake_conformance.generate.composer import Composer, Steps
from redquake_conformance.generate.contents import Keys
from redquake_conformance.generate.moves import via_script
from redquake_conformance.generate.templates import can_send, steps_of
from redquake_conformance.generate.varied_forms import suffixed, varied_forms
from redquake_conformance.story.bulk import series
from redquake_conformance.story.steps import Step, Words, keys_of
from redquake_conformance.target.safety import CALLING_SCRIPTS
from redquake_conformance.target.server_state import LIBRARIES
from redquake_conformance.target.target import Target
from redquake_reference.engine import Flag

WAITER = 1  # its replies are read at the end
WHOLE_SERVER_NUMBER = b"90"  # after the colon in the keys of `whole_server_writes`

_READ = "XREADGROUP GROUP g c COUNT 2 STREAMS @ >"
_GROUP = "XADD @ 1-1 f a; XADD @ 2-1 f b; XADD @ 3-1 g c; XGROUP CREATE @ g 0"
# `@` and `%` are keys. Connection 1 is the one that waits.
_BY_GROUP = {
    "string": (
        *("SET @ VALUE", "SET @ ODD", "SET @ ODD PX 500000", "SETRANGE @ 20000 a"),
        *("SET @ 1 PX 1; INCR %", "SET @ 1.1; INCRBYFLOAT @ 0.2", "SET @ a PX 30; PERSIST @"),
        *("SET @ 1 PX 20; INCR @; +25 SET % a", "SET @ 1 PX 5; +10 INCR @"),
    ),
    "list": (
        *("RPUSH @ [m#]", "RPUSH @ ODD VALUE ODD", "1> BLPOP @ 0.3; RPUSH @ a b"),
        *(
            "1> BLMOVE @ % LEFT RIGHT 0.3; RPUSH @ a b",
            "1> BLMPOP 0.3 1 @ RIGHT COUNT 2; RPUSH @ a b c",
        ),
        "RPUSH @ a; PEXPIRE @ 5; +10 RPUSH @ b",
    ),
    "set": (
        *("SADD @ [#]", "SADD @ ODD ODD", "SADD @ VALUE", "SADD @ [m#]; SPOP @; SPOP @ 5"),
        "SADD @ a b c d e f g h; EVAL CALL 1 @ SPOP",
    ),
    "hash": (
        *("HSET @ [f# #]", "HSET @ ODD ODD f VALUE"),
        "HSET @ a 1 b 2 c 3; HPEXPIRE @ 500000 FIELDS 2 a b; HPERSIST @ FIELDS 1 b",
        "HSET @ [f# #]; HEXPIRE @ 5000 FIELDS 1 f1",
        "HSET @ a 1 b 2 c 3; HPEXPIRE @ 5 FIELDS 2 a b; +10 HINCRBY @ a 1",
        "HSET @ a 1 b 2; HPEXPIRE @ 20 FIELDS 2 a b; HPERSIST @ FIELDS 1 a; +25 SET % a",
    ),
    "sorted-set": (
        *("ZADD @ [#.1 m#]", "ZADD @ 1 VALUE 2 ODD", "1> BZPOPMIN @ 0.3; ZADD @ 1 a 2 b"),
        "1> BZMPOP 0.3 1 @ MAX COUNT 2; ZADD @ 1 a 2 b 3 c",
        "ZADD @ inf a -inf b 0.30000000000000004 c 1e-300 d 9007199254740993 e",
    ),
    "stream": (
        *(f"{_GROUP}; {_READ}", f"{_GROUP}; {_READ}; XACK @ g 1-1; XCLAIM @ g d 0 2-1"),
        *(f"{_GROUP}; XDEL @ 3-1", f"{_GROUP}; XTRIM @ MAXLEN 0", "XADD @ * f VALUE ODD ODD"),
        f"{_GROUP}; {_READ}; XDEL @ 1-1; XGROUP CREATE @ h 1-1; XGROUP CREATE @ i $",
        "XGROUP CREATE @ g $ MKSTREAM; 1> XREADGROUP GROUP g c BLOCK 300 STREAMS @ >; XADD @ * f a",
        *("XGROUP CREATE @ g $ MKSTREAM", f"{_GROUP}; XGROUP CREATECONSUMER @ g idle"),
    ),
}
_ODD = (
    *(b"", b"0", b"-0", b"007", b"+1", b"1 ", b"1.0", b"-1", b"127", b"128", b"-129", b"32768"),
    *(b"2147483648", b"-2147483649", b"9223372036854775807", b"-9223372036854775808"),
    *(b"9223372036854775808", b"a\r\nb", b"\x00", b"\xff\xfe", b"*1\r\n$4\r\n", b"a" * 300),
)
# Each odd value has a key of its own, and they are all in one collection of each type.
_WITH_EVERY_ODD: dict[str, list[Words]] = {
    "string": [(b"SET", b"k6:%d" % number, odd) for number, odd in enumerate(_ODD, 200)],
    "list": [(b"RPUSH", b"k6:91", *_ODD)],
    "set": [(b"SADD", b"k6:92", *_ODD)],
    "hash": [(b"HSET", b"k6:93", *(word for odd in _ODD for word in (odd, odd)))],
    "sorted-set": [(b"ZADD", b"k6:94", *(word for odd in _ODD for word in (b"1", odd)))],
    "stream": [(b"XADD", b"k6:95", b"1-1", *(word for odd in _ODD for word in (odd, odd)))],
}
_LENGTHS = (63, 64, 65, 255, 256, 4096, 16_383, 16_384, 65_536)
_STATES = (Keys.RICH, Keys.LEAST, Keys.UNUSUAL, Keys.ONLY_FIRST, Keys.MISSING)
_IN_BOTH = "SELECT DB2; SET k1:90 a; SELECT DB1; SET k2:90 b"
_ON_DATABASES = (
    f"{_IN_BOTH}; SELECT DB2; MULTI; INCR k3:90; SELECT DB1; INCR k4:90; EXEC; INCR k5:90",
    *(f"{_IN_BOTH}; {last}" for last in ("FLUSHDB", "SWAPDB DB1 DB2", "FLUSHALL")),
)
_LIBRARIES = {
    word: b"#!lua name=%b\nredis.register_function('%b', function() end)" % (name, word)
    for word, name in ((b"FIRST", LIBRARIES[0]), (b"SECOND", LIBRARIES[1]), (b"NEW", LIBRARIES[1]))
}
_ON_LIBRARIES = tuple(
    "; ".join(f"FUNCTION {line}" for line in lines)
    for lines in (
        ("LOAD FIRST", "LOAD SECOND", "LOAD REPLACE NEW", f"DELETE {LIBRARIES[0].decode()}"),
        ("LOAD FIRST", "FLUSH", "LOAD SECOND"),
        ("LOAD FIRST", "DUMP", "FLUSH", "LOAD SECOND", "RESTORE DUMPED"),
    )
)
_SHORT_LIVES = (
    "SET k1:1 1 PX SOON; INCR k1:1; RPUSH k1:2 a; PEXPIRE k1:2 SOON; "
    "HSET k1:3 a 1 b 2; HPEXPIRE k1:3 SOON FIELDS 1 a"
)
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


def systematic_writes(command_set: CommandSet, random: Random, size: int) -> Iterator[list[Step]]:
    """Each form of each write in each state of its keys, in parts. Then all again, for ever."""
    writes = [form for form in varied_forms(command_set) if form.writes]
    in_order = (*plainest(writes), *sorted(writes, key=lambda form: form.delay))
    forms = list({(form.command, form.kind): form for form in in_order}.values())
    cases = [
        (form, state)
        for state in _STATES
        for form in forms
        if state.suits(form.kind) and (form.never_waits or state is Keys.RICH)
        if state is not Keys.ONLY_FIRST or form.keys[1:]
    ]
    for start in cycle(range(0, len(cases) or 1, size)):
        steps: list[Step] = []
        for number, (form, state) in enumerate(cases[start:][:size], 1000):
            commands = [*form.setup(state, command_set), *_by_any_route(form.command, random)]
            if all(can_send(command, command_set) for command in commands):
                steps += (Step(0, suffixed(command, b":%d" % number)) for command in commands)
        yield steps


def _by_any_route(command: Words, random: Random) -> list[Words]:
    luck = random.random()
    if luck < 0.1 and keys_of(command) == [command[1]]:
        return [(b"EVAL", CALLING_SCRIPTS[0], b"1", command[1], command[0], *command[2:])]
    return [(b"MULTI",), command, (b"EXEC",)] if luck < 0.2 else [command]


def whole_server_writes(command_set: CommandSet, lap: int) -> list[Step]:
    """They come first in a story, as they may erase what came before."""
    texts = (_ON_DATABASES[lap % len(_ON_DATABASES)], _ON_LIBRARIES[lap % len(_ON_LIBRARIES)])
    stories = (steps_of(text, command_set.target) for text in texts)
    return [
        step._replace(command=tuple(_LIBRARIES.get(word, word) for word in step.command))
        for steps in stories
        if all(can_send(step.command, command_set) for step in steps)
        for step in steps
    ]


def short_lives(command_set: CommandSet, lifetime_ms: int) -> list[Step]:
    """Keys and fields whose deadlines pass only once they have been copied."""
    steps = steps_of(_SHORT_LIVES.replace("SOON", str(lifetime_ms)), command_set.target)
    return [step for step in steps if can_send(step.command, command_set)]


def odd_data(random: Random, command_set: CommandSet, lap: int) -> list[list[Step]]:
    """Values at the limits of encodings, and states that take several commands to reach.

    Each lap has them all, with collections of another size.
    """
    target, groups = command_set.target, command_set.typed_groups
    may_be_large = target.disposable
    sizes = [size for size in _SIZES if may_be_large or size < 1000]
    texts = [text for group in groups for text in _BY_GROUP.get(group, ())]
    random.shuffle(texts)
    lengths = (*_LENGTHS, *[1_100_000] * may_be_large)
    stories = [[Step(0, command)] for group in groups for command in _WITH_EVERY_ODD.get(group, ())]
    return stories + [
        _written_out(random, target, text, number, sizes[lap % len(sizes)], random.choice(lengths))
        for number, text in enumerate(texts, 100)
    ]


def _written_out(
    random: Random, target: Target, text: str, number: int, items: int, length: int
) -> list[Step]:
    text = text.replace("@", f"k4:{number}").replace("%", f"k5:{number}")
    text = text.replace("[", series(1, items, "")[:-1]).replace("]", ">")
    text = text.replace("VALUE", f"<{length} bytes>")

    def filled(word: bytes) -> bytes:
        return random.choice(_ODD) if word == b"ODD" else word

    return [
        step._replace(command=tuple(map(filled, step.command))) for step in steps_of(text, target)
    ]
