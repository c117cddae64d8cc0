"""The cases of the systematic pass that ask what a valid command does, besides its reply.

Each of a command's varied forms meets keys that hold all that their type can: TTLs that differ,
fields with TTLs, several consumer groups. It runs under WATCH, while other connections listen for
events and invalidations, and for users that may only read or only write.
"""

from collections.abc import Hashable, Iterator, Sequence
from enum import Enum, auto
from itertools import combinations, product
from random import Random
from typing import NamedTuple

from redquake_conformance.generate.command_set import MODULE_GROUPS, TYPED_GROUPS, CommandSet
from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.forms import plain_draw
from redquake_conformance.generate.grammar import Sample, Syntax
from redquake_conformance.generate.naming import KEYS
from redquake_conformance.generate.pairs import HELLO_3, State, kind_for, making
from redquake_conformance.oracle.engine.predictability import NOT_IN_MULTI
from redquake_conformance.story.notices import SET_CLASSES
from redquake_conformance.story.steps import LAST_DUMP, Setup, Step, Words, about, name_of
from redquake_conformance.target.safety import refusal
from redquake_conformance.target.server_state import USERS
from redquake_reference.engine import Flag

# `%` is a digit that differs from key to key.
_RICH = {
    "string": ["SET @ a%c\0e%"],
    "number": ["SET @ 1%"],
    "list": ["RPUSH @ a b a % c\0d"],
    "hash": [
        "HSET @ a % b 2\0b c 3",
        *("HPEXPIREAT @ 410244480%000 FIELDS 1 a", "HEXPIRE @ %000 FIELDS 1 b"),
    ],
    "set": ["SADD @ a b % c\0d"],
    "sorted-set": ["ZADD @ % a 2.5 b 4 c\0d 5 m%"],
    "one score": ["ZADD @ 0 a 0 b 0 c\0d 0 m%"],
    "geo": ["GEOADD @ 13 38 a 15 37 b 1% 39 m%"],
    # Both groups have acknowledged the first entry, and neither the second. One has read the third.
    "stream": [
        *(f"XADD @ {number}-1 a %" for number in (1, 2, 3, 4)),
        *("XGROUP CREATE @ g1 1-1", "XREADGROUP GROUP g1 c1 COUNT 2 STREAMS @ >"),
        *("XGROUP CREATE @ g2 1-1", "XREADGROUP GROUP g2 c2 COUNT 1 STREAMS @ >"),
    ],
    "hyperloglog": ["PFADD @ a b %"],
}
_GENERIC_KINDS = ("hash", "stream", "string", "sorted-set", "set", "list")
_MEMBER_POOLS = ("member", "counted_fields", "counted_field_values", "counted_ids", "pending_id")
_HELD_MEMBERS = (b"a", b"b", b"c", b"1-1", b"2-1", b"3-1")
_ALREADY_OVER = {
    **dict.fromkeys(("seconds", "milliseconds"), b"0"),
    **dict.fromkeys(("unix_seconds", "unix_milliseconds"), b"1"),
}
_SAMPLES_PER_OPTION = 16
_MOST_FORMS = 24
_LISTENER, _TRACKER, _READING_USER, _WRITING_USER = 2, 3, 4, 5


class Setting(Enum):
    PLAIN = auto()
    WATCHED = auto()
    HEARD = auto()
    LIMITED = auto()


class Keys(Enum):
    RICH = auto()
    ONLY_FIRST = auto()  # the others are missing
    MISSING = auto()
    LEAST = auto()


class EffectCase(NamedTuple):
    syntax: Syntax
    command: Words
    setup: tuple[Words, ...]
    setting: Setting
    opening: tuple[Step, ...]  # sent once for all the cases of a run
    client: int

    def steps(self, suffix: bytes) -> tuple[list[Step], list[Step]]:
        """Those that make its keys, whose names end in `suffix`, and those that test."""

        def named(words: Words) -> Words:
            return tuple(word + suffix if word in KEYS else word for word in words)

        setup: list[Step] = [Setup(0, named(words)) for words in self.setup]
        command = named(self.command)
        match self.setting:
            case Setting.WATCHED:
                watch = named((b"WATCH", *_keys_in(self.command)[-1:]))
                queued = (watch, command, (b"MULTI",))
                tests = [Step(self.client, words, pipelined=True) for words in queued]
                return setup, [*tests, Step(self.client, (b"EXEC",))]
            case Setting.LIMITED:
                return setup, [Step(self.client, command, pipelined=True)]
        return setup, [Step(self.client, command, pipelined=self.setting is Setting.PLAIN)]


def effect_cases(command_set: CommandSet) -> list[list[EffectCase]]:
    """In rounds, the likeliest first. The cases of a round have the same opening."""
    groups = [g for g in (*TYPED_GROUPS, "generic") if g in command_set.groups]
    syntaxes = [each for g in groups if g not in MODULE_GROUPS for each in command_set.of(g)]
    forms = [
        (syntax, kind, command)
        for syntax in syntaxes
        if syntax.name not in NOT_IN_MULTI
        for kind in _kinds_for(syntax, command_set)
        for command in _varied_forms(syntax, kind, command_set)
    ]
    writes = [form for form in forms if Flag.WRITE in form[0].entry.flags]
    reads = [form for form in forms if Flag.WRITE not in form[0].entry.flags]
    # What has no key to read would wait.
    prompt = [form for form in writes if Flag.BLOCKS not in form[0].entry.flags]
    many = [form for form in prompt if len(_keys_in(form[2])) > 1]

    def cases(
        some: Sequence[tuple[Syntax, str, Words]],
        keys: Keys,
        setting: Setting,
        opening: tuple[Step, ...] = (),
        client: int = 0,
    ) -> list[EffectCase]:
        every = (
            EffectCase(syntax, command, setup, setting, opening, client)
            for syntax, kind, command in some
            for setup in [_setup(_keys_in(command), kind, keys, command_set)]
        )
        return list(dict.fromkeys(every))

    has_resp3 = command_set.has("HELLO") and "resp3" not in command_set.lacking("HELLO")
    in_resp3 = ((HELLO_3,), HELLO_3.client) if has_resp3 else ((), 0)
    can_watch = "transactions" in command_set.groups and command_set.has("WATCH", "MULTI", "EXEC")
    watched = Setting.WATCHED if can_watch else Setting.PLAIN
    listening = tuple(_listening(command_set, has_resp3))
    heard = Setting.HEARD if listening else Setting.PLAIN
    limited = [
        cases([*prompt, *reads], Keys.MISSING, Setting.LIMITED, opening, client)
        for client, opening in _logins(command_set)
    ]
    return [
        cases(writes, Keys.RICH, watched, *in_resp3),
        cases(many, Keys.ONLY_FIRST, watched),
        cases(reads, Keys.RICH, Setting.PLAIN, *in_resp3),
        cases(prompt, Keys.MISSING, watched),
        *limited,
        cases(writes, Keys.RICH, heard, listening) if listening else [],
        cases(prompt, Keys.LEAST, heard, listening),
        cases(prompt, Keys.MISSING, heard, listening) if listening else [],
    ]


def _listening(command_set: CommandSet, has_resp3: bool) -> Iterator[Step]:
    target, groups = command_set.target, command_set.groups
    if target.is_sharded:
        return
    if "pubsub" in groups and target.notifications.are_audible and command_set.has("PSUBSCRIBE"):
        if classes := "".join(each for each in target.notifications.settable if each not in "Em"):
            yield Step(_LISTENER, (*SET_CLASSES, classes.encode()))
        yield Step(_LISTENER, (b"PSUBSCRIBE", b"__keyspace@*__:*"))
    can_track = has_resp3 and "connection" in groups and command_set.has("CLIENT TRACKING")
    if can_track and command_set.lacking("CLIENT TRACKING").isdisjoint(("BCAST", "PREFIX")):
        yield Step(_TRACKER, (b"HELLO", b"3"))
        yield Step(_TRACKER, (b"CLIENT", b"TRACKING", b"ON", b"BCAST", b"PREFIX", b"k"))


def _logins(command_set: CommandSet) -> Iterator[tuple[int, tuple[Step, ...]]]:
    if "acl" in command_set.groups and command_set.has("ACL SETUSER", "AUTH"):
        for client, keys in ((_READING_USER, b"%R~*"), (_WRITING_USER, b"%W~*")):
            rules = (b"ACL", b"SETUSER", USERS[0], b"on", b">secret", b"+@all", keys)
            yield client, (Step(0, rules), Step(client, (b"AUTH", USERS[0], b"secret")))


def _kinds_for(syntax: Syntax, command_set: CommandSet) -> list[str]:
    if syntax.entry.group != "generic" or "sortable" in syntax.text:
        return [kind_for(syntax)]
    kinds = [kind for kind in _GENERIC_KINDS if kind in command_set.typed_groups] or ["string"]
    return kinds if syntax.names_many_keys or syntax.name == "MOVE" else kinds[:1]


def _keys_in(command: Words) -> list[bytes]:
    return [word for word in dict.fromkeys(command) if word in KEYS]


def _setup(
    keys: Sequence[bytes], kind: str, state: Keys, command_set: CommandSet
) -> tuple[Words, ...]:
    if state is Keys.LEAST:
        return tuple(words for key in keys for words in making(key, kind, State.LEAST))
    every = (
        about(key, line.replace("%", str(number)))
        for number, key in enumerate(keys[: {Keys.MISSING: 0, Keys.ONLY_FIRST: 1}.get(state)], 1)
        for line in (*_RICH[kind], "EXPIRE @ %0000")
    )
    return tuple(words for words in every if command_set.has(name_of(words)))


def _varied_forms(syntax: Syntax, kind: str, command_set: CommandSet) -> list[Words]:
    """A few that between them have each option with each other, and with each sort of member."""
    setup = _setup(KEYS[:1], kind, Keys.RICH, command_set)
    draw = plain_draw(Random(syntax.text), command_set.target, setup, KEYS[:1])
    traits = {
        command: set(_traits(sample, syntax))
        for sample in _samples(syntax, draw, command_set.lacking(syntax.name))
        for command in [tuple(sample.words)]
        if _keys_in(command) and LAST_DUMP not in command and b"BLOCK" not in command
        if refusal(command, command_set.target) is None
    }
    forms: list[Words] = []
    met: set[Hashable] = set()
    while len(forms) < _MOST_FORMS and any(each - met for each in traits.values()):
        forms.append(max(traits, key=lambda form: (len(traits[form] - met), len(form))))
        met |= traits[forms[-1]]
    return forms


def _samples(syntax: Syntax, draw: Draw, lacking: set[str]) -> Iterator[Sample]:
    for _ in range(_SAMPLES_PER_OPTION * (len(syntax.options) + 1)):
        draw.option_rate = draw.pick((0.3, 0.5, 0.9))
        sample = syntax.expanded(draw)
        members = _members(sample)
        if not sample.options.isdisjoint(lacking) or len(set(members)) < len(members):
            continue
        places = [at for at, word in enumerate(sample.words) if word in KEYS]
        for at, key in zip(places, KEYS, strict=False):
            sample.words[at] = key
        for at, pool in sample.pools.items():
            if pool in _ALREADY_OVER and draw.chance(0.3):
                sample.words[at] = _ALREADY_OVER[pool]
        yield sample


def _traits(sample: Sample, syntax: Syntax) -> Iterator[Hashable]:
    options = sorted(sample.options - syntax.plain_options)
    for at, pool in sample.pools.items():
        if sample.words[at] == _ALREADY_OVER.get(pool):  # that hides what the rest would do
            yield pool, min(len(options), 2)
            return
    if len(options) < 2:  # a second option may keep the first from doing anything
        yield tuple(options)
    yield from combinations(options, 2)
    key_counts = range(min(4, len(_keys_in(tuple(sample.words)))))
    yield from product(sorted(sample.options) or [""], (*_members(sample), *key_counts))


def _members(sample: Sample) -> list[bytes]:
    drawn = (sample.words[at] for at, pool in sample.pools.items() if pool in _MEMBER_POOLS)
    return [word for word in drawn if word in _HELD_MEMBERS]
