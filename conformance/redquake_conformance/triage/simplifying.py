"""What the reducer may try in place of a step, or of a whole story."""

from collections.abc import Iterable, Iterator, Sequence

from redquake_conformance.generate.syntax import KEYWORDS
from redquake_conformance.story.fixtures import FIXTURES
from redquake_conformance.story.prefixing import OUR_NAME
from redquake_conformance.story.slot_steps import slot_step
from redquake_conformance.story.steps import (
    ASKING,
    LAST_DUMP,
    PING,
    RECOVERIES,
    REPLICA,
    Step,
    Words,
    about,
    keys_of,
    may_block,
    may_write,
    name_of,
)
from redquake_conformance.story.tags import tag_of
from redquake_conformance.target.safety import called_command
from redquake_conformance.triage.simplifying_moves import with_fewer_moves, with_plainest_tag
from redquake_reference.engine import find_command

_PLAIN_WORDS = (b"a", b"1", b"0", b"b")
_MAKERS = {lines[0].split()[0].encode() for lines in FIXTURES.values()}
_TIME_UNITS = {
    **dict.fromkeys(("EX", "EXPIRE", "SETEX"), b"1000"),
    **dict.fromkeys(("PX", "PEXPIRE", "PSETEX", "RESTORE"), b"100000"),
    "BLOCK": b"10000",
}
_MANY_WORDS = 16
_PLAINEST_READS = ("GET", "MGET")
_CONTROL = {
    b"CONFIG",
    b"CLIENT",
    b"SUBSCRIBE",
    b"PSUBSCRIBE",
    b"SSUBSCRIBE",
    b"SUNSUBSCRIBE",
    b"UNSUBSCRIBE",
    b"PUNSUBSCRIBE",
    b"MULTI",
    b"EXEC",
    b"DISCARD",
    b"HELLO",
    b"SELECT",
    b"ASKING",
    b"CLUSTER",
    b"MIGRATE",
}


def as_plainly_sent(steps: Sequence[Step]) -> list[Step]:
    return [Step(step.client, step.command, step.gap_ms, node=step.node) for step in steps]


def related(steps: Sequence[Step], suspects: Sequence[Words]) -> list[Step]:
    """The steps that bear on the suspects' keys, and those that set a connection's state."""
    names = {word for command in suspects for word in command if OUR_NAME.match(word)}
    kept, tracks = [], any(name_of(step.command) == "CLIENT TRACKING" for step in steps)
    for step in reversed(steps):
        own = {word for word in step.command if OUR_NAME.match(word)}
        is_control = (
            step.command[0].upper() in _CONTROL or step.gap_ms or step.command in RECOVERIES
        )
        changes = bool(own & names) and (
            tracks or may_write(step.command) or not keys_of(step.command)
        )
        if is_control or changes or step.command in suspects or step.command[0] == b"WATCH":
            kept.append(step)
            names |= own if changes else set()
    return kept[::-1]


def simpler(step: Step) -> Iterator[list[Step]]:
    needs_node = step.command == ASKING or slot_step(step.command) is not None
    for field, nothing in Step._field_defaults.items():
        if getattr(step, field) != nothing and not (field == "node" and needs_node):
            yield [step._replace(**{field: nothing})]
    for command in _simpler_commands(step.command):
        if len(_odd_keys(command)) <= len(_odd_keys(step.command)):
            yield [step._replace(command=command)]


def _odd_keys(command: Words) -> list[bytes]:
    """A value that has slipped into a key's place makes a story hard to read."""
    return [key for key in keys_of(command) if not OUR_NAME.match(key)]


def _simpler_commands(command: Words) -> Iterator[Words]:
    entry = find_command(command)
    if command == PING or slot_step(command):
        return
    yield PING
    if called := called_command(command):
        yield called
    if name_of(command) not in _PLAINEST_READS:  # enough to show where a node sends its keys
        keys = keys_of(command)
        yield from [(b"GET", *keys[:1]), (b"MGET", *keys)][: len(keys)]
    if entry is not None and may_write(command) and command[0] not in _MAKERS:
        for key in keys_of(command)[:2]:
            yield from (
                about(key, FIXTURES[g][0]) for g in ("string", entry.group) if g in FIXTURES
            )
    if entry is not None and may_block(command) and command[0] not in (b"BLPOP", b"BZPOPMIN"):
        plainest = {"list": "BLPOP @ 10", "sorted-set": "BZPOPMIN @ 10"}.get(entry.group)
        yield from (about(key, plainest) for key in keys_of(command) if plainest)
    start = 1 if entry is None else entry.name_words
    name = tuple(word.upper() for word in command[:start])
    if name != command[:start]:
        yield (*name, *command[start:])
    yield from _with_fewer_words(command, start)
    # A geo search must have one of each pair, so neither can simply be dropped.
    for at, word in enumerate(command):
        if word == b"FROMLONLAT":
            yield (*command[:at], b"FROMMEMBER", b"a", *command[at + 3 :])
        elif word == b"BYBOX":
            yield (*command[:at], b"BYRADIUS", *command[at + 2 :])
    many = len(command) > _MANY_WORDS
    for at in [*range(start, 6), -2, -1] if many else range(start, len(command)):
        before, after = command[:at], command[at:][1:]
        yield from ((*before, word, *after) for word in _simpler_words_at(command, at))


def _simpler_words_at(command: Words, at: int) -> Iterable[bytes]:
    word, name = command[at], name_of(command)
    keywords = KEYWORDS.get(name, [])
    if OUR_NAME.match(word) and keys_of(command) and word not in keys_of(command):
        return [b"a"]  # a key's name that has strayed into a value's place
    if word in keywords:
        return [b"a", *keywords[: keywords.index(word)]]
    # A time of 1 would make every try wait, and would be over before anyone had typed the story.
    unit = _TIME_UNITS.get(name) if at == 2 else None
    unit = unit or _TIME_UNITS.get(command[at - 1].decode("latin-1").upper())
    is_timeout = name.startswith(("BL", "BR", "BZ")) and at == (
        1 if "MPOP" in name else len(command) - 1
    )
    if unit or is_timeout:
        return _before(word, (b"a", unit or b"10"))
    return _simpler_words(word)


def _before(word: bytes, plainest_first: Words) -> Words:
    return plainest_first[: plainest_first.index(word) if word in plainest_first else None]


def _with_fewer_words(command: Words, start: int) -> Iterator[Words]:
    # Multiples of six keep pairs and triples whole.
    sizes = [6 << shift for shift in range(8, -1, -1) if 6 << shift < len(command)]
    for size in (*sizes, 4, 3, 2, 1):
        ends = range(len(command), start + size - 1, -size if size > 4 else -1)
        # In a long command that needs its length, one place is as good as another.
        for end in [*ends[:4], *ends[4:][-4:]] if len(command) > _MANY_WORDS else ends:
            yield (*command[: end - size], *command[end:])
    # A count of keys goes down with them.
    for at in range(start, min(start + 2, len(command) - 2)):
        if command[at] in (b"2", b"3", b"4") and OUR_NAME.match(command[at + 1]):
            count = int(command[at])
            for gone in range(at + 1, at + 1 + count):
                keys = (*command[at + 1 : gone], *command[gone + 1 :])
                yield (*command[:at], b"%d" % (count - 1), *keys)


def _simpler_words(word: bytes) -> Iterator[bytes]:
    if OUR_NAME.match(word) or word == LAST_DUMP or word.startswith((b"return ", b"redis.")):
        return
    if not word.isupper() and word.isalpha() and len(word) > 1:
        yield word.upper()
    yield from _before(word, _PLAIN_WORDS)
    if len(word) > 20:
        yield from _shorter(word)


def _shorter(word: bytes) -> Iterator[bytes]:
    if word.strip(b"a"):
        yield b"a" * len(word)
    cut = len(word) // 2
    while cut:
        yield word[:-cut]
        cut //= 2


def rewrites(steps: list[Step], *, keeps_tags: bool) -> Iterator[list[Step]]:
    """One connection, the first names of keys, and plainer words wherever they stand."""
    yield from with_fewer_moves(steps)
    yield from _shortened_with_indexes(steps)
    clients = list(dict.fromkeys(step.client for step in steps if step.client != REPLICA))
    for merged in (
        [0] * len(clients),
        *([*range(n), 0, *range(n, len(clients) - 1)] for n in range(1, len(clients))),
        range(len(clients)),
    ):
        number = dict(zip(clients, merged, strict=True))
        yield [step._replace(client=number.get(step.client, REPLICA)) for step in steps]

    words = [word for step in steps if not slot_step(step.command) for word in step.command[1:]]
    keys = dict.fromkeys(key for step in steps for key in keys_of(step.command))
    names = {key: b"k%d" % number for number, key in enumerate(keys, 1)}
    if not keeps_tags:
        yield _renamed(steps, names)
    yield _renamed(steps, {key: name + tag_of(key) for key, name in names.items()})
    yield with_plainest_tag(steps)
    if len(words) <= 4 * _MANY_WORDS:
        for word in dict.fromkeys(
            word for word in words if words.count(word) > 1 and not word.isupper()
        ):
            plainer = (
                each
                for each in _simpler_words(word)
                if not (each.isdigit() and len(word) > 1 and word.isdigit())
            )
            yield from (_renamed(steps, {word: each}) for each in plainer)


def _shortened_with_indexes(steps: list[Step]) -> Iterator[list[Step]]:
    """An index at the far end of long data stops it from shrinking, unless both shrink at once."""
    for at, step in enumerate(steps):
        command = step.command
        cuts = []
        if len(command) > _MANY_WORDS:
            cuts += [(command[: 2 + 2 * n], (len(command) - 2) // n - 2) for n in (1, 2)]
        if len(command[-1]) > _MANY_WORDS and not OUR_NAME.match(command[-1]):
            cuts.append(((*command[:-1], command[-1][:2]), len(command[-1]) - 2))
        for shorter, cut in cuts:
            later = [
                each._replace(command=tuple(_nearer_zero(word, cut) for word in each.command))
                for each in steps[at + 1 :]
            ]
            if later != steps[at + 1 :]:
                yield [*steps[:at], step._replace(command=shorter), *later]


def _nearer_zero(word: bytes, by: int) -> bytes:
    digits = word.removeprefix(b"-")
    if not (digits.isdigit() and len(digits) < 10 and int(digits) > by):
        return word
    return word.removesuffix(digits) + b"%d" % (int(digits) - by)


def _renamed(steps: list[Step], names: dict[bytes, bytes]) -> list[Step]:
    return [
        step._replace(command=(step.command[0], *(names.get(w, w) for w in step.command[1:])))
        for step in steps
    ]
