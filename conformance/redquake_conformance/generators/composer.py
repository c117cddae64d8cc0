"""The small phrases that moves are made of."""

from collections.abc import Iterator, Sequence

from redquake_conformance.generators import mutations
from redquake_conformance.generators.draw import Draw
from redquake_conformance.generators.filling import FILLINGS
from redquake_conformance.generators.grammar import Syntax
from redquake_conformance.generators.repertoire import Repertoire
from redquake_conformance.steps import PING, Step, Words
from redquake_reference.engine import Flag, find_command

Steps = Iterator[Step]

_GROUPS_OF_KIND = {
    "string": ("string", "bitmap"),
    "zset": ("sorted-set",),
    "sketch": ("hyperloglog",),
}
_TRIES = 8


class Composer:
    """Steps are played as they are drawn, so each draw sees what the ones before it did."""

    def __init__(self, draw: Draw, repertoire: Repertoire, clients: int) -> None:
        self.draw = draw
        self.repertoire = repertoire
        self.clients = range(clients)
        self._share_switched_on = draw.pick((0.15, 0.4, 1.0))
        self._switched_on: dict[str, list[Syntax]] = {}
        self._fillings: dict[bytes, str] = {}

    def free_client(self, *, besides: Sequence[int] = ()) -> int:
        """One that is not blocked. Further draws see the model as this client does."""
        blocked = {n for n, client in self.draw.model.clients.items() if client.wait is not None}
        taken = blocked.union(besides)
        free = [number for number in self.clients if number not in taken]
        self.draw.client = self.draw.pick(free) if free else max(taken) + 1
        return self.draw.client

    def step(self, *command: bytes) -> Step:
        return Step(self.draw.client, command)

    def syntax(self, group: str) -> Syntax | None:
        """One of those that this run has switched on; likelier the more options it has."""
        if group not in self._switched_on:
            every = self.repertoire.of(group)
            some = [each for each in every if self.draw.chance(self._share_switched_on)] or every
            self._switched_on[group] = [
                each for each in some for _ in range(2 + min(len(each.options), 8) // 2)
            ]
        return self.draw.pick(self._switched_on[group] or [None])

    def typed_group(self) -> str:
        weighted = [g for g in self.repertoire.typed_groups for _ in self.repertoire.of(g)]
        return self.draw.pick(weighted or self.repertoire.typed_groups)

    def any_syntax(self, group: str | None = None, *, writes: bool = False) -> Syntax | None:
        """A command on data: of `group` or any, or else a generic one."""
        for _ in range(_TRIES):
            generic = self.draw.chance(0.2)
            syntax = self.syntax("generic" if generic else group or self.typed_group())
            if syntax is not None and (not writes or Flag.WRITE in syntax.entry.flags):
                return syntax
        return None

    def group_for(self, key: bytes) -> str:
        kind = self.draw.kind_of(key)
        groups = [
            g for g in _GROUPS_OF_KIND.get(kind, (kind,)) if g in self.repertoire.typed_groups
        ]
        return self.draw.pick(groups) if groups else self.typed_group()

    def words(self, syntax: Syntax | None, about: bytes | None = None) -> Words:
        """The command, now and then in another case or damaged."""
        if syntax is None:
            return PING
        draw, lacking = self.draw, self.repertoire.lacking(syntax.name)
        draw.favoured_key = about
        samples = (syntax.sample(draw) for _ in range(_TRIES))
        command = next((words for words, options in samples if options.isdisjoint(lacking)), None)
        draw.favoured_key = None
        if command is None:
            return PING
        if draw.chance(1.5 * draw.fault_rate):
            command = mutations.damaged(command, syntax, draw, lacking)
        return mutations.recased(command, syntax, draw) if draw.chance(0.08) else command

    def command(self, syntax: Syntax | None, about: bytes | None = None) -> Step:
        """A command that leaves its client free: if it would wait, it is not sent."""
        for _ in range(_TRIES):
            words = self.words(syntax, about)
            if not self._may_wait(words):
                return self.step(*words)
        return self.step(*PING)

    def _may_wait(self, words: Words) -> bool:
        entry = find_command(words)
        if entry is None or Flag.BLOCKS not in entry.flags:
            return False
        if self.draw.model.client(self.draw.client).transaction is not None:
            return False
        if entry.group == "stream":
            return b"BLOCK" in map(bytes.upper, words) and self.draw.chance(0.9)
        return all(self.draw.kind_of(key) == "none" for key in entry.keys(words))

    def fill(self, filling: str, key: bytes) -> Steps:
        """Make `key` anew, often with a TTL, so that losing it or keeping it will show."""
        if filling not in FILLINGS:
            return
        draw = self.draw
        draw.new_command()
        commands: list[Words] = [] if draw.kind_of(key) == "none" else [(b"DEL", key)]
        commands += FILLINGS[filling][1](draw, key)
        if draw.chance(0.5):
            commands.append((b"EXPIRE", key, draw.pick((b"1000", b"1000", b"5000"))))
        self._fillings[key] = filling
        for command in commands[:-1]:
            yield Step(draw.client, command, pipelined=True)
        yield self.step(*commands[-1])

    def prepare(self, syntax: Syntax | None) -> Steps:
        """See that there is a key for `syntax` to work on. Then `prepared_key` may name it."""
        self.prepared_key: bytes | None = None
        if syntax is None:
            return
        draw = self.draw
        filling = "one score" if "low_name" in syntax.text else syntax.entry.group
        if filling == "generic":
            filling = self.typed_group()
        if filling not in FILLINGS:
            return
        fitting = draw.keys_holding(FILLINGS[filling][0])
        if filling == "one score":
            fitting = [key for key in fitting if self._has_one_score(key)]
        elif filling == "geo":
            fitting = [key for key in fitting if self._fillings.get(key) == "geo"]
        wants_more = len(fitting) < 2 and ("..." in syntax.text or "counted" in syntax.text)
        if draw.chance(0.85 if not fitting else 0.4 if wants_more else 0.06):
            fitting = [draw.pick([key for key in draw.keys if key not in fitting] or fitting)]
            yield from self.fill(filling, fitting[0])
        if (
            fitting
            and filling in ("one score", "geo")
            and "destination" not in syntax.text.split()[1]
        ):
            self.prepared_key = draw.pick(fitting)

    def _has_one_score(self, key: bytes) -> bool:
        return len(set(self.draw.peek(b"ZRANGE", b"0", b"-1", b"WITHSCORES", key=key)[1::2])) == 1
