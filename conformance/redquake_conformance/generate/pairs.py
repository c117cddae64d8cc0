"""The cases of the systematic pass.

A case is a variant of a command, a state of its keys and a context. For each command, any two of
these three meet in some case.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from redquake_conformance.generate.command_set import CommandSet
from redquake_conformance.generate.filling import filling_for
from redquake_conformance.generate.forms import FORM_KEYS, Rank, Variant, variants_of
from redquake_conformance.generate.grammar import Syntax
from redquake_conformance.oracle.engine.predictability import NOT_IN_MULTI
from redquake_conformance.story.steps import EMPTY_KEY, Setup, Step, Words, about, keys_of
from redquake_conformance.target.safety import CALLING_SCRIPTS, refusal
from redquake_reference.engine import Flag

BASIC_TURN = -1  # its cases are few for each command, so commands can share a run

_GROUP = ("XGROUP CREATE @ g1 0", "XREADGROUP GROUP g1 c1 COUNT 1 STREAMS @ >")
# For each kind of key: a usual value, and the least that it can hold.
_CONTENTS: dict[str, tuple[Sequence[str], Sequence[str]]] = {
    "string": (["SET @ abcdef"], ["SET @ ''"]),
    "number": (["SET @ 10"], ["SET @ ''"]),
    "list": (["RPUSH @ a b a 1"], ["RPUSH @ a"]),
    "hash": (["HSET @ a 1 b 2"], ["HSET @ a 1"]),
    "set": (["SADD @ a b 1"], ["SADD @ a"]),
    "sorted-set": (["ZADD @ 1 a 2 b 3 c"], ["ZADD @ 1 a"]),
    "one score": (["ZADD @ 0 a 0 b 0 c"], ["ZADD @ 0 a"]),
    "geo": (["GEOADD @ 13 38 a 15 37 b"], ["GEOADD @ 13 38 a"]),
    "stream": (["XADD @ 1-1 a 1", "XADD @ 2-1 b 2", *_GROUP], [f"{_GROUP[0]} MKSTREAM"]),
    "hyperloglog": (["PFADD @ a b"], ["PFADD @"]),
    "bloom": (["BF.ADD @ a"], ["BF.ADD @ b"]),
}
_KIND_OF = {"consumer group": "stream", "generic": "list"}
_CHANGE_THE_CONNECTION = (
    *("MULTI", "EXEC", "DISCARD", "WATCH", "HELLO", "RESET", "QUIT", "SELECT"),
    *("CLIENT REPLY", "CLIENT TRACKING"),
)
_RESP3_CLIENT = 1


class Context(Enum):
    PLAIN = auto()
    MULTI = auto()
    SCRIPT = auto()
    RESP3 = auto()


class State(Enum):
    MISSING = auto()
    USUAL = auto()
    EXPIRING = auto()  # it has a TTL
    LEAST = auto()
    WRONG_TYPE = auto()
    OTHER_TYPE = auto()


States = tuple[State, State]  # of the first key, and of the others

# An error would hide what a context does, so each context meets one of the first four.
_ALIKE = [(state, state) for state in State][:5]
_MIXED = [
    (State.MISSING, State.EXPIRING),
    (State.EXPIRING, State.MISSING),
    (State.USUAL, State.WRONG_TYPE),
    (State.WRONG_TYPE, State.USUAL),
]


class Case(NamedTuple):
    syntax: Syntax
    command: Words
    states: States
    context: Context

    @property
    def needs_own_run(self) -> bool:
        """Whether it could change what becomes of the cases beside it."""
        entry = self.syntax.entry
        if not entry.takes(len(self.command)):
            return False
        if Flag.BLOCKS not in entry.flags or self.context in (Context.MULTI, Context.SCRIPT):
            return entry.name in _CHANGE_THE_CONNECTION or entry.name.endswith("SUBSCRIBE")
        if entry.group == "stream":
            return b"BLOCK" in self.command
        return self.states[0] is State.MISSING

    @property
    def opening(self) -> tuple[Step, ...]:
        return (HELLO_3,) if self.context is Context.RESP3 else ()

    @property
    def setup(self) -> tuple[Words, ...]:
        return self._making(self._keys)

    @property
    def _keys(self) -> list[bytes]:
        return [word for word in dict.fromkeys(self.command) if _is_key(word)]

    def _making(self, keys: Iterable[bytes]) -> tuple[Words, ...]:
        kind = kind_for(self.syntax)
        return tuple(
            words for at, key in enumerate(keys) for words in making(key, kind, self.states[at > 0])
        )

    def steps(self, suffix: bytes) -> tuple[list[Step], list[Step]]:
        """Those that make its keys, whose names end in `suffix`, and those that test."""
        names = {key: key if key == EMPTY_KEY else key + suffix for key in self._keys}
        setup: list[Step] = [Setup(0, words) for words in self._making(names.values())]
        if EMPTY_KEY in names:  # the case before had it too
            setup.insert(0, Setup(0, (b"DEL", EMPTY_KEY)))
        words = tuple(names.get(word, word) for word in self.command)
        match self.context:
            case Context.MULTI:
                return setup, [Step(0, (b"MULTI",)), Step(0, words), Step(0, (b"EXEC",))]
            case Context.SCRIPT:
                words = (b"EVAL", CALLING_SCRIPTS[0], b"1", words[1], words[0], *words[2:])
        return setup, [Step(_RESP3_CLIENT if self.context is Context.RESP3 else 0, words)]


HELLO_3 = Step(_RESP3_CLIENT, (b"HELLO", b"3"))


def cases_by_turn(syntax: Syntax, command_set: CommandSet) -> dict[int, list[Case]]:
    """Every command has its turn 0 before any has its turn 1."""
    kind = kind_for(syntax)
    setup = [words for key in FORM_KEYS for words in making(key, kind, State.USUAL)]
    turns: dict[int, list[Case]] = {}
    for number, variant in enumerate(variants_of(syntax, command_set, setup)):
        if refusal(variant.command, command_set.target) is None:
            for at, case in enumerate(_cases(syntax, variant, number, command_set)):
                is_first = variant.rank is Rank.LIKELY and at < 2
                turn = 0 if is_first else 1 + variant.rank
                turns.setdefault(BASIC_TURN if variant.rank is Rank.BASIC else turn, []).append(
                    case
                )
    return turns


def _cases(
    syntax: Syntax, variant: Variant, number: int, command_set: CommandSet
) -> Iterator[Case]:
    command = variant.command
    contexts = _contexts(syntax, command, command_set)
    if not variant.needs_every_state:
        yield Case(syntax, command, (State.USUAL, State.USUAL), Context.PLAIN)
        return
    keys = len(set(filter(_is_key, command)))
    states = [*_ALIKE, *_MIXED] if keys > 1 else _ALIKE if keys else _ALIKE[:1] * len(contexts)
    if keys and syntax.entry.group == "generic":
        states = [*states, (State.OTHER_TYPE, State.OTHER_TYPE)]
    # The likeliest begin with a plain command on a missing key, and a queued one on a key.
    shift = 0 if variant.rank is Rank.LIKELY and number else number
    for at, state in enumerate(states):
        yield Case(syntax, command, state, contexts[(at + shift) % len(contexts)])
    if not number and keys:  # the valid form has every state in every context
        for at, state in enumerate(states):
            for other in range(1, len(contexts)):
                yield Case(syntax, command, state, contexts[(at + other) % len(contexts)])


def _contexts(syntax: Syntax, command: Words, command_set: CommandSet) -> list[Context]:
    groups, nests = command_set.groups, syntax.name not in NOT_IN_MULTI
    can_queue = nests and "transactions" in groups and command_set.has("MULTI", "EXEC")
    can_call = nests and "scripting" in groups and command_set.has("EVAL")
    offered = {
        Context.PLAIN: True,
        Context.MULTI: can_queue,
        Context.SCRIPT: can_call and len(command) > 1 and keys_of(command) == [command[1]],
        Context.RESP3: command_set.has("HELLO") and "resp3" not in command_set.lacking("HELLO"),
    }
    return [context for context in Context if offered[context]]


def _is_key(word: bytes) -> bool:
    return word in FORM_KEYS or word == EMPTY_KEY or word.startswith(b"k6")


def kind_for(syntax: Syntax) -> str:
    kind = filling_for(syntax)
    return _KIND_OF.get(kind, kind if kind in _CONTENTS else "string")


@lru_cache(maxsize=1024)
def making(key: bytes, kind: str, state: State) -> Sequence[Words]:
    usual, least = _CONTENTS[kind]
    lines = {
        State.MISSING: [],
        State.USUAL: usual,
        State.EXPIRING: [*usual, "EXPIRE @ 1000"],
        State.LEAST: least,
        State.WRONG_TYPE: ["RPUSH @ a" if usual[0].startswith(("SET", "PF")) else "SET @ a"],
        State.OTHER_TYPE: ["ZADD @ 1 1 2 2"],
    }[state]
    return [tuple(b"" if word == b"''" else word for word in about(key, line)) for line in lines]
