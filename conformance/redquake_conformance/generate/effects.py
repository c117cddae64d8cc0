"""The cases of the systematic pass that ask what a valid command does, besides its reply.

Each of a command's varied forms meets keys in several states. It runs under WATCH, while other
connections listen for events and invalidations, and for users that lack some permission.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from redquake_conformance.generate.changed_forms import (
    around_32_bits,
    in_lower_case,
    one_per_keyword,
    plainest,
    with_a_count_of_one,
    with_each_range,
    with_integers,
    with_zero_or_empty,
)
from redquake_conformance.generate.command_set import CommandSet
from redquake_conformance.generate.contents import MANY, Keys, new_deadlines
from redquake_conformance.generate.grammar import Syntax
from redquake_conformance.generate.large import wide_commands
from redquake_conformance.generate.pairs import HELLO_3
from redquake_conformance.generate.varied_forms import Form, suffixed, varied_forms
from redquake_conformance.story.notices import SET_CLASSES
from redquake_conformance.story.steps import LAST_DUMP, Setup, Step, Words, about, keys_of, name_of
from redquake_conformance.target.safety import CALLING_SCRIPTS
from redquake_conformance.target.server_state import USERS
from redquake_reference.engine.acl.categories import CATEGORIES, categories_of

_LISTENER, _TRACKER, _USER = 2, 3, 4
_FEW = 3  # of a syntax's forms, where its options matter little

# A server may keep these apart from what a key's listing shows.
_OTHER_READS = {
    "list": ("LLEN @", "LINDEX @ -1"),
    "hash": ("HLEN @",),
    "set": ("SCARD @",),
    "sorted-set": ("ZCARD @", "ZMSCORE @ a b", "ZCOUNT @ -inf +inf"),
    "stream": ("XINFO STREAM @ FULL",),
}
_SENT_AGAIN = ("XADD @ IDMP p1 m2 * a 2", "XADD @ IDMP p1 m1 * a 1", "XADD @ IDMPAUTO p2 * a 1")
_EVENT_CLASS_OF = {
    "generic": "g",
    "list": "l",
    "set": "s",
    "hash": "h",
    "stream": "t",
    **dict.fromkeys(("string", "bitmap", "hyperloglog"), "$"),
    **dict.fromkeys(("sorted-set", "geo"), "z"),
}
_RULES_FOR_ANY_KEY = (b"%R~*", b"%W~*")
_RULES_BY_PLACE = (
    *(b"~k1*", b"~k[2-5]*", b"~k[12]*", b"%R~k1* ~k[2-5]*", b"%W~k1* ~k[2-5]*"),
    *(b"~k1* %R~k[2-5]*", b"~k1* %W~k[2-5]*", b"~k1* (+@all ~k[2-5]*)"),
)


class Setting(Enum):
    PLAIN = auto()
    WATCHED = auto()
    HEARD = auto()
    TRACKED = auto()  # its keys are written afterwards
    ACROSS_SHARDS = auto()  # its keys share no hash tag


class Audience(NamedTuple):
    """Who sends the cases of a round, and who looks on."""

    setting: Setting = Setting.PLAIN
    opening: tuple[Step, ...] = ()  # sent once for all the cases of a run
    client: int = 0


class EffectCase(NamedTuple):
    syntax: Syntax
    command: Words
    setup: tuple[Words, ...]
    audience: Audience
    key: bytes  # the one that is watched, or written afterwards
    then: tuple[Words, ...]  # these follow the command
    delay: float  # as of its form

    @property
    def opening(self) -> tuple[Step, ...]:
        return self.audience.opening

    def steps(self, suffix: bytes) -> tuple[list[Step], list[Step]]:
        """Those that make its keys, whose names end in `suffix`, and those that test."""
        setting, _, client = self.audience
        setup: list[Step] = [Setup(0, suffixed(words, suffix)) for words in self.setup]
        commands = [self.command, *self.then]
        if setting is Setting.WATCHED:
            commands = [(b"WATCH", self.key), *commands, (b"MULTI",), (b"EXEC",)]
        tests = [Step(client, suffixed(words, suffix), pipelined=True) for words in commands]
        if setting is Setting.TRACKED:
            tests.append(Step(0, (b"SET", self.key + suffix, b"a")))
        return setup, tests


Round = list[EffectCase]  # its cases have one audience


class Effects:
    def __init__(self, command_set: CommandSet) -> None:
        self._command_set, has = command_set, command_set.has
        self._forms = varied_forms(command_set)
        self._writes = [form for form in self._forms if form.writes]
        self._reads = [form for form in self._forms if not form.writes]
        self._nonblocking = [form for form in self._writes if form.never_waits]
        self._many = [form for form in self._nonblocking if form.keys[1:]]
        self._kinds = list(dict.fromkeys(form.kind for form in self._forms))
        self._has_producers = any("IDMPAUTO" in each.options for each in command_set.of("stream"))
        self._has_producers &= has("XCFGSET") and "IDMPAUTO" not in command_set.lacking("XADD")
        self._has_resp3 = has("HELLO") and "resp3" not in command_set.lacking("HELLO")
        self._in_resp3 = Audience(Setting.PLAIN, (HELLO_3,), 1) if self._has_resp3 else Audience()
        can_watch = "transactions" in command_set.groups and has("WATCH", "MULTI", "EXEC")
        self._watched = Audience(Setting.WATCHED if can_watch else Setting.PLAIN)

    def likeliest(self) -> Iterator[Round]:
        watched, prompt = self._watched, self._nonblocking
        yield from self._across_shards()
        yield self._round(self._writes, Keys.RICH, self._in_resp3._replace(setting=watched.setting))
        yield self._round(self._many, Keys.ONLY_FIRST, watched)
        yield self._round(self._reads, Keys.RICH, self._in_resp3)
        yield self._round(prompt, Keys.MISSING, watched)
        yield self._round(self._forms, Keys.UNUSUAL, watched)
        yield self._round(plainest(self._writes), Keys.INTERLEAVED, Audience())
        yield self._round(plainest(self._forms), Keys.UNIFORM, Audience())
        yield self._rewritten()
        yield from self._in_lower_case()
        yield self._round(no_ops := with_zero_or_empty(prompt), Keys.RICH, watched)
        yield from self._with_other_numbers()
        yield self._round(self._wide_calls(), Keys.RICH, Audience())
        yield self._restored()
        yield self._with_producers()
        for rules in _RULES_FOR_ANY_KEY:
            yield from self._limited([*prompt, *self._reads], rules)
        yield self._round(prompt, Keys.LEAST, self._heard() or Audience())
        for heard in filter(None, [self._heard()]):
            yield self._round(self._writes, Keys.RICH, heard)
            yield self._round(prompt, Keys.MISSING, heard)
            yield self._round(self._many, Keys.ONLY_FIRST, heard)
            yield self._round(no_ops, Keys.RICH, heard)

    def further(self) -> Iterator[Round]:
        prompt, reads = self._nonblocking, self._reads
        yield self._round(self._many, Keys.ALL_BUT_FIRST, self._watched)
        for rules in _RULES_BY_PLACE:
            yield from self._limited(_first(f for f in (*prompt, *reads) if f.keys[1:]), rules)
        yield from self._by_category(_first([*prompt, *reads], 1))
        for tracking in self._tracking():
            yield self._round(_first(f for f in reads if f.never_waits), Keys.MISSING, tracking)
        yield _repeated(self._round(prompt, Keys.RICH, self._watched))
        yield self._round(wide_commands(self._command_set), Keys.LARGE, Audience())
        yield self._round([*_first(self._writes, 1), *reads], Keys.LARGE, Audience())
        yield from self._by_event_class()
        yield self._round(reads, Keys.MISSING, self._in_resp3)
        for heard in filter(None, [self._heard()]):
            yield self._round(self._writes, Keys.UNUSUAL, heard)
            yield _repeated(self._round(_first(prompt), Keys.RICH, heard))

    def _round(self, forms: Iterable[Form], state: Keys, audience: Audience) -> Round:
        has_key = audience.setting in (Setting.WATCHED, Setting.TRACKED)
        every = (
            EffectCase(form.syntax, form.command, setup, audience, key, reads, form.delay)
            for form in sorted(forms, key=lambda form: form.delay)
            if state.suits(form.kind)
            for setup in [form.setup(state, self._command_set)]
            for key in dict.fromkeys([form.keys[0], form.keys[-1 if has_key else 0]])
            for reads in [
                self._other_reads(form, key) if setup and not audience.opening[1:] else ()
            ]
        )
        return list(dict.fromkeys(every))

    def _rewritten(self) -> Round:
        """A write of what is already there must treat the TTLs as any other write does."""
        forms = [form for form in self._nonblocking if form.kind in ("string", "hash")]
        return [
            case._replace(setup=(*case.setup, *deadlines))
            for form in _first(forms, 2)
            for deadlines in [new_deadlines(form.keys[0], form.kind, self._command_set)]
            for case in _repeated(self._round([form], Keys.RICH, Audience()))
        ]

    def _in_lower_case(self) -> Iterator[Round]:
        """A condition that is ignored shows only on the keys for which it fails."""
        forms = [in_lower_case(form) for form in one_per_keyword(self._forms)]
        yield self._round(forms, Keys.RICH, Audience())
        yield self._round(
            (f for f in forms if f.writes and f.never_waits), Keys.MISSING, Audience()
        )

    def _across_shards(self) -> Iterator[Round]:
        """A proxy may put a write's second key on a shard where our DEL cannot reach it."""
        target = self._command_set.target
        if target.is_sharded:
            safe = self._forms if target.disposable else self._reads
            forms = plainest([f for f in safe if f.keys[1:] and f.never_waits])
            for state in (Keys.RICH, Keys.ONLY_FIRST, Keys.ALL_BUT_FIRST):
                yield self._round(forms, state, Audience(Setting.ACROSS_SHARDS))

    def _with_other_numbers(self) -> Iterator[Round]:
        forms, plain = self._forms, Audience()
        if self._command_set.target.disposable:  # a server may allocate by such a count
            yield self._round(around_32_bits(forms), Keys.RICH, plain)
        for state in (Keys.RICH, Keys.INTERLEAVED):
            yield self._round(with_a_count_of_one(forms), state, plain)
        yield self._round(with_integers(plainest(forms)), Keys.INTEGERS, plain)
        # Reads share their keys, so many ranges cost little even on large ones.
        ranges = with_each_range(self._reads)
        for state in (Keys.UNIFORM, Keys.LARGE):
            yield self._round(ranges, state, plain)

    def _wide_calls(self) -> Iterator[Form]:
        """A script hands its arguments over in a buffer of its own."""
        if "scripting" in self._command_set.groups and self._command_set.has("EVAL"):
            for form in wide_commands(self._command_set):
                name, key, *words = form.command
                if len(words) >= MANY and keys_of(form.command) == [key]:
                    call = (b"EVAL", CALLING_SCRIPTS[0], b"1", key, name, *words)
                    yield form._replace(command=call)

    def _restored(self) -> Round:
        """A dump of each kind of key must hold all that the key does."""
        if not self._command_set.has("RESTORE"):
            return []
        dumps = [form for form in self._reads if form.syntax.name == "DUMP"]
        forms = [form._replace(kind=kind) for form in dumps for kind in self._kinds]
        states = (Keys.RICH, Keys.UNUSUAL, Keys.LARGE, *[Keys.IDEMPOTENT] * self._has_producers)
        cases = (case for state in states for case in self._round(forms, state, Audience()))
        return [case._replace(then=((b"RESTORE", b"k2", b"0", LAST_DUMP),)) for case in cases]

    def _with_producers(self) -> Round:
        """Each message is then sent again, which shows whether the stream still knows it."""
        forms = [f for f in self._writes if f.rank < 1 or "IDMP" in f.syntax.text]
        cases = self._round(forms * self._has_producers, Keys.IDEMPOTENT, Audience())
        return [
            case._replace(then=tuple(about(key, line) for line in _SENT_AGAIN))
            for case in cases
            for key in [b"k2" if b"k2" in case.command else b"k1"]
        ]

    def _other_reads(self, form: Form, key: bytes) -> tuple[Words, ...]:
        reads = (about(key, line) for line in _OTHER_READS.get(form.kind, ()) if form.writes)
        return tuple(read for read in reads if self._command_set.has(name_of(read)))

    def _limited(self, forms: Sequence[Form], rules: bytes) -> Iterator[Round]:
        if "acl" in self._command_set.groups and self._command_set.has("ACL SETUSER", "AUTH"):
            user = (b"ACL", b"SETUSER", USERS[0], b"on", b">secret", b"+@all", *rules.split())
            opening = (Step(0, user), Step(_USER, (b"AUTH", USERS[0], b"secret")))
            yield self._round(forms, Keys.MISSING, Audience(Setting.PLAIN, opening, _USER))

    def _by_category(self, forms: Sequence[Form]) -> Iterator[Round]:
        """Each must refuse its members. ACL CAT shows whether it has others too."""
        release = self._command_set.target.profile.release
        for category in CATEGORIES:
            members = [f for f in forms if category in categories_of(f.syntax.entry, release)]
            yield from self._limited(members, b"~* -@" + category.encode())

    def _heard(self) -> Audience | None:
        """One connection hears every event, and another every invalidation."""
        settable = self._command_set.target.notifications.settable
        opening = self._hearing("".join(each for each in settable if each not in "Em"))
        if self._can_track("BCAST", "PREFIX"):
            opening += _tracker(b"BCAST", b"PREFIX", b"k")
        return Audience(Setting.HEARD, opening) if opening else None

    def _by_event_class(self) -> Iterator[Round]:
        """An event in the wrong class shows only while some are off."""
        for letter in dict.fromkeys(_EVENT_CLASS_OF.values()):
            own = [f for f in self._writes if _EVENT_CLASS_OF[f.syntax.entry.group] == letter]
            if opening := self._hearing(f"E{letter}"):
                heard = Audience(Setting.HEARD, opening)
                yield self._round(_first(own, 2), Keys.RICH, heard)
                yield self._round(_first((f for f in own if f.never_waits), 1), Keys.LEAST, heard)
        if opening := self._hearing("Km"):
            forms = _first([*self._reads, *self._nonblocking], 1)
            yield self._round(forms, Keys.MISSING, Audience(Setting.HEARD, opening))

    def _hearing(self, classes: str) -> tuple[Step, ...]:
        """With no classes given, those that the target has on."""
        command_set, target = self._command_set, self._command_set.target
        can_hear = "pubsub" in command_set.groups and command_set.has("PSUBSCRIBE")
        if target.is_sharded or not (can_hear and target.notifications.are_audible):
            return ()
        if classes and not target.notifications.can_set(classes.encode()):
            return ()
        pattern = b"__keyevent@*__:*" if "E" in classes else b"__keyspace@*__:*"
        setting = [Step(_LISTENER, (*SET_CLASSES, classes.encode()))] if classes else []
        return (*setting, Step(_LISTENER, (b"PSUBSCRIBE", pattern)))

    def _tracking(self) -> Iterator[Audience]:
        if self._can_track() and self._command_set.has("SET"):
            yield Audience(Setting.TRACKED, _tracker(), _TRACKER)

    def _can_track(self, *options: str) -> bool:
        command_set = self._command_set
        return (
            self._has_resp3
            and not command_set.target.is_sharded
            and "connection" in command_set.groups
            and command_set.has("CLIENT TRACKING")
            and command_set.lacking("CLIENT TRACKING").isdisjoint(options)
        )


def _tracker(*options: bytes) -> tuple[Step, ...]:
    commands = ((b"HELLO", b"3"), (b"CLIENT", b"TRACKING", b"ON", *options))
    return tuple(Step(_TRACKER, command) for command in commands)


def _first(forms: Iterable[Form], count: int = _FEW) -> list[Form]:
    return [form for form in forms if form.rank < count]


def _repeated(cases: Round) -> Round:
    """The second time, a write meets what it has made, and often has nothing to do."""
    return [case._replace(setup=(*case.setup, case.command)) for case in cases]
