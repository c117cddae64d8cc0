"""Draws rounds: one command, others that touch the same data, and readers that watch them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from random import Random

from redquake_conformance.generate.command_set import CommandSet
from redquake_conformance.generate.composer import Composer
from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.filling import FILLINGS, filling_for
from redquake_conformance.generate.grammar import Syntax
from redquake_conformance.generate.moves import via_script
from redquake_conformance.generate.naming import KEYS, Naming
from redquake_conformance.generate.pools.functions import library_of
from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.story.rounds import (
    EXEC,
    MULTI,
    READS_OF_TYPE,
    Operation,
    Round,
    can_race,
    may_wait,
    only_reads,
    operation_of,
)
from redquake_conformance.story.steps import LAST_DUMP, Step, Words, about, keys_of, name_of
from redquake_conformance.target.safety import refusal
from redquake_reference.engine import Flag, Wait
from redquake_reference.wire import Error

_TRIES = 5
_TYPE_OF_GROUP = {"sorted-set": "zset", "geo": "zset", "bitmap": "string", "hyperloglog": "string"}
_PUSHES = {
    "list": ("RPUSH @ a", "LPUSH @ b", "RPUSH @ a b c"),
    "sorted-set": ("ZADD @ 1 a", "ZADD @ 2 b 1 c"),
    "stream": ("XADD @ * f a", "XADD @ * f b"),
}
_ON_ANY_KEY = ("DEL @", "DEL @", "UNLINK @", "EXPIRE @ 5000", "PERSIST @", "SET @ 7")
_INCR_COUNTER = (b"INCR", b"k5")  # a transaction that a conflict makes start again must undo this
# Each takes two keys, and has a middle that no other client may see.
_SCRIPTS = (
    b"local n = redis.call('GET', KEYS[1]) or 0; redis.call('SET', KEYS[1], n + 1); return n",
    b"return {redis.call('DECR', KEYS[1]), redis.call('INCR', KEYS[2])}",
    b"redis.call('SET', KEYS[2], 'half'); return redis.call('DEL', KEYS[2])",
)
_READING_SCRIPT = (
    b"return {redis.call('GET', KEYS[1]), redis.call('GET', KEYS[2]), redis.call('GET', KEYS[1])}"
)

Allows = Callable[[Words], bool]
_AddsClient = Callable[[list[bytes]], None]  # given the keys


class Rounds:
    """Each command takes its turn at the centre of a round.

    Every other round belongs to a pass in which each write meets a client that replaces its keys:
    where they hold data, where they are missing, and where one alone holds data.
    """

    def __init__(self, command_set: CommandSet, random: Random) -> None:
        self._command_set, self._random = command_set, random
        self._turns: list[Syntax] = []
        self._pass: list[tuple[Syntax, int]] = []  # with how many keys hold data
        self._drawn = 0

    @property
    def syntaxes(self) -> list[Syntax]:
        command_set = self._command_set
        on_data = {*command_set.typed_groups, "generic", "server"}
        if {"transactions", "scripting"}.isdisjoint(command_set.groups):
            on_data &= set(command_set.groups)
        return [
            syntax
            for group in sorted(on_data)
            for syntax in command_set.of(group)
            if can_race(tuple(syntax.name.encode().split())) and not syntax.name.endswith("HELP")
        ]

    def draw(self, allows: Allows, most_keys: int) -> Round | None:
        if not self._turns:
            self._turns = [each for each in self.syntaxes for _ in range(_turns_of(each))]
            self._random.shuffle(self._turns)
        if not self._turns:
            return None
        draft = _Draft(self._command_set, self._random, allows, most_keys)
        self._drawn += 1
        if not self._pass:
            writes = [each for each in self.syntaxes if Flag.WRITE in each.entry.flags]
            self._pass = [
                (each, held) for each in writes for held in (0, 1, 3)[: 2 + each.names_many_keys]
            ]
            self._random.shuffle(self._pass)
        if self._pass and self._drawn % 2:
            return draft.against_replacement(*self._pass.pop())
        return draft.around(self._turns.pop())


def _turns_of(syntax: Syntax) -> int:
    if Flag.WRITE not in syntax.entry.flags:
        return 3 if syntax.names_many_keys or Flag.BLOCKS in syntax.entry.flags else 1
    return 3 + 2 * syntax.names_many_keys + min(len(syntax.options) // 2, 4)


def _reads_of(group: str) -> tuple[str, ...]:
    return READS_OF_TYPE.get(_TYPE_OF_GROUP.get(group, group), ("TYPE @",) * 2)


class _Draft:
    """Its model holds the keys as they are when the burst begins."""

    def __init__(
        self, command_set: CommandSet, random: Random, allows: Allows, most_keys: int
    ) -> None:
        self._command_set, self._target, self._allows = command_set, command_set.target, allows
        self._model = Model(self._target.address.database, self._target.profile)
        self._now_ms = self._target.clock.now_ms()
        keys = list(KEYS[: min(most_keys, random.choice((2, 2, 3)))])
        self._draw = draw = Draw(random, self._model, b"", self._target.databases, Naming(keys))
        draw.fault_rate, draw.edge_rate, draw.big_rate = 0.0, 0.01, 0.0
        self._composer = Composer(draw, command_set, 1)
        self._setup: list[Step] = []
        self._burst: list[Operation] = []
        self._clients = 0

    def around(self, syntax: Syntax) -> Round | None:
        draw, group = self._draw, syntax.entry.group
        if draw.chance(0.08) and (kinds := self._kinds_of_client()):
            self._scripts_and_transactions(kinds)
        elif Flag.BLOCKS in syntax.entry.flags and draw.chance(0.7):
            self._blocking(syntax)
        else:
            # Many commands race only to make a key.
            if Flag.WRITE not in syntax.entry.flags or draw.chance(0.8):
                self._set_up(self._composer.prepare(syntax))
            if syntax.names_many_keys and draw.chance(0.5):
                self._set_up(self._composer.fill(self._group_of(group), draw.pick(draw.keys)))
            self._dump_for(syntax)
            if command := self._effective(syntax, self._composer.prepared_key):
                self._contend(command, syntax)
        return self._round()

    def against_replacement(self, syntax: Syntax, held: int) -> Round | None:
        """The other client reads the command's keys, makes them anew, and reads them again.

        If it falls inside the command, the first reads show a write that is half done. The later
        ones lack a write that rests on the old data, which no order explains.
        """
        draw, filling = self._draw, filling_for(syntax)
        if Flag.BLOCKS in syntax.entry.flags and not held:
            self._blocking(syntax)
            return self._round()
        group = self._group_of(syntax.entry.group)
        filling = filling if filling in FILLINGS else group
        for key in draw.keys[:held]:
            self._set_up(self._composer.fill(filling, key))
        self._dump_for(syntax)
        command = self._effective(syntax, None if syntax.names_many_keys else draw.keys[0])
        if command is None or not (held or self._works(command)):
            return None
        keys = list(dict.fromkeys(keys_of(command))) or draw.keys
        reads = [about(key, _reads_of(group)[0]) for key in keys]
        # Where only some are missing, the race is to make those.
        made = [key for key in keys if draw.kind_of(key) == "none"] or keys
        anew = [step.command for key in made for step in self._composer.fill(filling, key)]
        if held and made == keys and draw.chance(0.2):  # a late write would bring a key back
            anew = [(b"DEL", key) for key in keys]
        self._client([command])
        self._client([*reads, *anew, *reads])
        if draw.chance(0.3):
            self._client([command])
        return self._round()

    def _round(self) -> Round | None:
        return Round.of([*self._setup, *(step for each in self._burst for step in each)])

    def _dump_for(self, syntax: Syntax) -> None:
        held = [key for key in self._draw.keys if self._draw.kind_of(key) != "none"]
        if syntax.name == "RESTORE" and held:
            self._set_up([Step(0, (b"DUMP", held[0]))])

    def _contend(self, command: Words, syntax: Syntax) -> None:
        draw, keys = self._draw, keys_of(command) or self._draw.keys
        group = self._group_of(syntax.entry.group, keys)

        def rival() -> Words | None:
            luck, key = draw.random.random(), draw.pick(keys)
            if luck < 0.2:
                return about(key, draw.pick(_ON_ANY_KEY))
            is_own = luck < 0.45 and not only_reads(command)
            other = syntax if is_own else self._composer.any_syntax(group, writes=True)
            return self._effective(other, key) if other else None

        luck = draw.random.random()
        if luck < 0.08 and self._has("transactions", "MULTI", "EXEC", "WATCH"):
            for _ in range(draw.pick((1, 2, 2))):
                self._watcher(keys[0], [self._reads(keys, group)[0], command])
            self._client([rival()])
        elif luck < 0.18 and self._has("transactions", "MULTI", "EXEC"):
            inside = [command, rival(), draw.pick([command, *self._reads(keys, group)])]
            self._transaction([*inside, _INCR_COUNTER if draw.keys[1:] else None])
            if draw.chance(0.5):
                self._transaction([draw.pick((command, rival()))])
            else:
                self._client([draw.pick((command, rival()))])
        elif only_reads(command):
            self._client([command] * 2)
            self._client([rival(), rival()])
            self._across(keys, group)
        else:
            in_script = luck > 0.95 and self._has("scripting", "EVAL")
            self._client([via_script(self._composer, command) if in_script else command])
            if has_twin := draw.chance(0.6):
                self._client([command])
            for _ in range(draw.between(0, 1) if has_twin else draw.between(1, 2)):
                self._client([rival()])
        self._readers(keys, group)

    def _across(self, keys: list[bytes], group: str) -> None:
        """A read of several keys must not see the later of two writes without the earlier."""
        if len(set(keys)) > 1:
            syntaxes = {key: self._composer.any_syntax(group, writes=True) for key in keys}
            self._client(
                [self._effective(each, key) if each else None for key, each in syntaxes.items()]
            )

    def _watcher(self, key: bytes, commands: list[Words]) -> None:
        watch = (b"WATCH", key)
        is_early = self._draw.chance(0.7)
        if self._transaction(commands, before=[] if is_early else [watch]) and is_early:
            self._set_up([Step(self._clients, watch)])

    def _blocking(self, syntax: Syntax) -> None:
        draw, group = self._draw, syntax.entry.group
        key = draw.keys[0]
        if group == "stream":
            self._set_up([Step(0, (b"XGROUP", b"CREATE", key, b"g1", b"$", b"MKSTREAM"))])
        kin = [each for each in self._command_set.of(group) if Flag.BLOCKS in each.entry.flags]
        for each in [syntax, draw.pick([syntax, *kin])][: draw.between(1, 2)]:
            drawn = (self._composer.words(each, key) for _ in range(2 * _TRIES))
            self._client([next(filter(may_wait, drawn), None)])
        for _ in range(draw.between(1, 2)):
            push = about(draw.pick([key, *draw.keys]), draw.pick(_PUSHES[group]))
            other = self._composer.any_syntax(group, writes=True) if draw.chance(0.3) else None
            commands = [push, self._effective(other, key) if other else None]
            if draw.chance(0.25):  # some waits end when their key goes, and the others must not
                commands.insert(0, about(key, draw.pick(_ON_ANY_KEY)))
            if draw.chance(0.15) and self._has("transactions", "MULTI", "EXEC"):
                self._transaction(commands)
            else:
                self._client(commands)
        if draw.chance(0.5):
            self._readers(draw.keys, group)

    def _kinds_of_client(self) -> Sequence[_AddsClient]:
        kinds = [self._counting_script] * self._has("scripting", "EVAL")
        return kinds + [self._counting_transaction] * self._has("transactions", "MULTI", "EXEC")

    def _scripts_and_transactions(self, kinds: Sequence[_AddsClient]) -> None:
        """A server may keep scripts, transactions and commands apart by different means."""
        draw = self._draw
        keys = [draw.keys[0], draw.keys[-1]]
        self._set_up([Step(0, (b"SET", keys[0], b"10"))])
        for _ in range(2):
            draw.pick(kinds)(keys)
        self._client([(b"INCR", draw.pick(keys))])
        self._readers(keys, "string")

    def _counting_script(self, keys: list[bytes]) -> None:
        draw = self._draw
        script = draw.pick((*_SCRIPTS, _READING_SCRIPT, _READING_SCRIPT))
        is_read_only = script == _READING_SCRIPT and self._has("scripting", "EVAL_RO")
        suffix = b"_RO" * (is_read_only and draw.chance(0.5))
        call = (b"EVAL" + suffix, script)
        is_first = not self._clients  # a second library would replace the first
        if is_first and self._has("scripting", "FUNCTION LOAD", "FCALL") and draw.chance(0.3):
            library = library_of(b"first", script)
            self._set_up([Step(0, (b"FUNCTION", b"LOAD", b"REPLACE", library))])
            call = (b"FCALL", b"first")
        self._client([(*call, b"2", *keys)])

    def _counting_transaction(self, keys: list[bytes]) -> None:
        self._transaction([(b"INCR", key) for key in keys])

    def _readers(self, keys: list[bytes], group: str) -> None:
        draw, reads = self._draw, self._reads(keys, group)
        for _ in range(draw.pick((1, 1, 2))):
            chosen = [draw.pick(reads) for _ in range(draw.between(2, 5))]
            if draw.chance(0.15) and self._has("transactions", "MULTI", "EXEC"):
                self._transaction(chosen)
            else:
                self._client(chosen)

    def _reads(self, keys: list[bytes], group: str) -> list[Words]:
        whole, size, *_ = _reads_of(group)
        keys = list(dict.fromkeys(keys))
        reads = [about(key, read) for key in keys for read in (whole, whole, size, "PTTL @")]
        together = {"string": [b"MGET"], "set": [b"SUNION", b"SINTER"]}.get(group, [])
        return reads + [(name, *keys) for name in (b"EXISTS", *together) if keys[1:]] * 2

    def _group_of(self, group: str, keys: Iterable[bytes] = ()) -> str:
        if group in self._command_set.typed_groups:
            return group
        held = [key for key in (*keys, *self._draw.keys) if self._draw.kind_of(key) != "none"]
        return self._composer.group_for(held[0]) if held else self._composer.typed_group()

    def _effective(self, syntax: Syntax, key: bytes | None) -> Words | None:
        """If possible, one that changes something, and on as many keys as it can take."""
        best, best_score = None, -1
        for command in self._candidates(syntax, key):
            if (works := self._works(command)) is None:
                continue
            is_wide = not syntax.names_many_keys or len(set(keys_of(command))) > 1
            if (score := 2 * works + is_wide) == 3:
                return command
            if score > best_score:
                best, best_score = command, score
        return best

    def _works(self, command: Words) -> bool | None:
        """Whether it succeeds and, if it is a write, changes something. None if it waits."""
        model = self._model if only_reads(command) else self._model.copy()
        changes = model.engine.changes
        reply = model.predict(0, command, self._now_ms).reply
        if isinstance(reply, Wait):
            return None
        works = model.engine.changes > changes or only_reads(command)
        return (works and not isinstance(reply, Error)) or LAST_DUMP in command

    def _candidates(self, syntax: Syntax, key: bytes | None) -> Iterator[Words]:
        draw, lacking = self._draw, self._command_set.lacking(syntax.name)
        for _ in range(_TRIES):
            draw.favoured_key = key
            command, options = syntax.sample(draw)
            draw.favoured_key = None
            if options.isdisjoint(lacking) and self._can_send(command):
                yield command

    def _can_send(self, command: Words) -> bool:
        target = self._target
        return (
            can_race(command)
            and target.can_send(name_of(command))
            and self._allows(command)
            and refusal(command, target) is None
        )

    def _has(self, group: str, *names: str) -> bool:
        has_all = all(self._can_send(tuple(name.encode().split())) for name in names)
        return group in self._command_set.groups and has_all

    def _set_up(self, steps: Iterable[Step]) -> None:
        for step in steps:
            is_safe = refusal(step.command, self._target) is None
            if is_safe and self._target.can_send(name_of(step.command)):
                self._model.predict(step.client, step.command, self._now_ms)
                self._setup.append(Step(step.client, step.command))

    def _client(self, commands: Iterable[Words | None]) -> None:
        """A command that may block is its client's last."""
        self._clients += 1
        for command in filter(self._can_send, filter(None, commands)):
            self._burst.append(operation_of(self._clients, command))
            if may_wait(command):
                return

    def _transaction(self, commands: Iterable[Words | None], before: Iterable[Words] = ()) -> bool:
        inside = list(filter(self._can_send, filter(None, commands)))
        if inside:
            self._client(before)
            self._burst.append(operation_of(self._clients, MULTI, *inside, EXEC))
        return bool(inside)
