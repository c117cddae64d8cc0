"""What the reducer may try in place of a step, or of a whole story."""

from collections.abc import Iterator, Sequence

from redquake_conformance.generators.fixtures import FIXTURES
from redquake_conformance.prefixing import OUR_NAME
from redquake_conformance.safety import called_command
from redquake_conformance.steps import LAST_DUMP, PING, Step, Words, about, keys_of, may_write
from redquake_reference.engine import find_command

_PLAIN_WORDS = (b"a", b"1", b"0", b"b", b"2", b"-1", b"1000")
_MAKERS = [lines[0] for lines in FIXTURES.values()]
_MAKER_NAMES = {line.split()[0].encode() for line in _MAKERS}
_MANY_WORDS = 16
_CONTROL = {b"MULTI", b"EXEC", b"DISCARD", b"HELLO", b"SELECT"}


def as_plainly_sent(steps: Sequence[Step]) -> list[Step]:
    return [Step(step.client, step.command, step.gap_ms) for step in steps]


def related(steps: Sequence[Step], suspects: Sequence[Words]) -> list[Step]:
    """The steps that bear on the suspects' keys, and those that set a connection's state."""
    names = {word for command in suspects for word in command if OUR_NAME.match(word)}
    kept = []
    for step in reversed(steps):
        own = {word for word in step.command if OUR_NAME.match(word)}
        is_control = step.command[0].upper() in _CONTROL or step.gap_ms
        changes = bool(own & names) and (may_write(step.command) or not keys_of(step.command))
        if is_control or changes or step.command in suspects or step.command[0] == b"WATCH":
            kept.append(step)
            names |= own if changes else set()
    return kept[::-1]


def simpler(step: Step) -> Iterator[list[Step]]:
    for field, nothing in Step._field_defaults.items():
        if getattr(step, field) != nothing:
            yield [step._replace(**{field: nothing})]
    for command in _simpler_commands(step.command):
        yield [step._replace(command=command)]


def _simpler_commands(command: Words) -> Iterator[Words]:
    entry = find_command(command)
    if command == PING:
        return
    yield PING
    if called := called_command(command):
        yield called
    if may_write(command) and command[0] not in _MAKER_NAMES:
        yield from (about(key, line) for key in keys_of(command)[:2] for line in _MAKERS)
    start = 1 if entry is None else entry.name_words
    name = tuple(word.upper() for word in command[:start])
    if name != command[:start]:
        yield (*name, *command[start:])
    yield from _with_fewer_words(command, start)
    many = len(command) > _MANY_WORDS
    for at in [*range(start, 6), -2, -1] if many else range(start, len(command)):
        before, after = command[:at], command[at:][1:]
        yield from ((*before, word, *after) for word in _simpler_words(command[at]))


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
    if word.islower() and word.isalpha() and len(word) > 1:
        yield word.upper()
    yield from _PLAIN_WORDS[: _PLAIN_WORDS.index(word) if word in _PLAIN_WORDS else None]
    if len(word) > 20:
        yield from _shorter(word)


def _shorter(word: bytes) -> Iterator[bytes]:
    if word.strip(b"a"):
        yield b"a" * len(word)
    cut = len(word) // 2
    while cut:
        yield word[:-cut]
        cut //= 2


def rewrites(steps: list[Step]) -> Iterator[list[Step]]:
    """One connection, the first names of keys, and plainer words wherever they stand."""
    clients = list(dict.fromkeys(step.client for step in steps))
    for merged in (
        [0] * len(clients),
        *([*range(n), 0, *range(n, len(clients) - 1)] for n in range(1, len(clients))),
        range(len(clients)),
    ):
        number = dict(zip(clients, merged, strict=True))
        yield [step._replace(client=number[step.client]) for step in steps]

    words = [word for step in steps for word in step.command[1:]]
    keys = dict.fromkeys(key for step in steps for key in keys_of(step.command))
    yield _renamed(steps, {key: b"k%d" % number for number, key in enumerate(keys, 1)})
    if len(words) <= 4 * _MANY_WORDS:
        for word in dict.fromkeys(word for word in words if words.count(word) > 1):
            yield from (_renamed(steps, {word: plainer}) for plainer in _simpler_words(word))


def _renamed(steps: list[Step], names: dict[bytes, bytes]) -> list[Step]:
    return [
        step._replace(command=(step.command[0], *(names.get(w, w) for w in step.command[1:])))
        for step in steps
    ]
