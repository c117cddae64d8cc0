"""The small phrases that moves are made of."""

from collections.abc import Iterator, Sequence

from redquake_conformance.generate import mutations
from redquake_conformance.generate.command_set import CommandSet
from redquake_conformance.generate.coverage import Candidate, candidate
from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.filling import FILLINGS, filling_for
from redquake_conformance.generate.grammar import Syntax
from redquake_conformance.story.steps import PING, Setup, Step, Words
from redquake_reference.engine import Flag, find_command

Steps = Iterator[Step]

_GROUPS_OF_KIND = {
    "string": ("string", "bitmap"),
    "zset": ("sorted-set",),
    "sketch": ("hyperloglog",),
}
_TRIES = 8
_CANDIDATES = 4
_TTLS = (
    *[(b"EXPIRE", b"1000")] * 4,
    (b"PEXPIRE", b"5000500"),
    (b"EXPIREAT", b"4102444800"),
)


class Composer:
    """Steps are run as they are drawn, so each draw sees what the ones before it did."""

    def __init__(self, draw: Draw, command_set: CommandSet, clients: int) -> None:
        self.draw = draw
        self.command_set = command_set
        self.clients = range(clients)
        self.prepared_key: bytes | None = None
        self._share_switched_on = draw.pick((0.3, 0.6, 1.0))
        self._switched_on: dict[str, list[Syntax]] = {}

    def free_client(self, *, besides: Sequence[int] = ()) -> int:
        """One that is not blocked. Further draws see the model as this client does."""
        blocked = self.draw.view.blocked
        taken = blocked.union(besides)
        free = [number for number in self.clients if number not in taken]
        self.draw.client = self.draw.pick(free) if free else max(taken) + 1
        return self.draw.client

    def step(self, *command: bytes) -> Step:
        return Step(self.draw.client, command)

    def syntax(self, group: str) -> Syntax | None:
        """One of those that this run has switched on."""
        if group not in self._switched_on:
            every = self.command_set.of(group)
            some = [each for each in every if self.draw.chance(self._share_switched_on)] or every
            self._switched_on[group] = [each for each in some for _ in range(each.weight)]
        return self.draw.pick(self._switched_on[group] or [None])

    def typed_group(self) -> str:
        groups = self.command_set.typed_groups
        weights = [self.command_set.weight(group) + 1 for group in groups]
        return self.draw.random.choices(groups, weights)[0]

    def any_syntax(self, group: str | None = None, *, writes: bool = False) -> Syntax | None:
        """A command on data: of `group` or any, or else a generic one."""
        for _ in range(_TRIES):
            generic = self.draw.chance(0.15)
            syntax = self.syntax("generic" if generic else group or self.typed_group())
            if syntax is not None and (not writes or Flag.WRITE in syntax.entry.flags):
                return syntax
        return None

    def group_for(self, key: bytes) -> str:
        kind = self.draw.kind_of(key)
        groups = [
            g for g in _GROUPS_OF_KIND.get(kind, (kind,)) if g in self.command_set.typed_groups
        ]
        return self.draw.pick(groups) if groups else self.typed_group()

    def words(
        self,
        syntax: Syntax | None,
        about: bytes | None = None,
        *,
        rivals: Sequence[Syntax | None] = (),
        setting: str = "",
    ) -> Words:
        """The command, or a rival's if that is rarer; now and then in another case or damaged."""
        draw = self.draw
        # A write takes two round trips, and a read a share of one.
        is_dear = syntax is not None and Flag.READ not in syntax.entry.flags
        tries = _CANDIDATES if is_dear else 1
        syntaxes = [syntax] if draw.chance(0.25) else [*[syntax] * tries, *rivals[:tries]]
        draw.favoured_key = about
        candidates = [drawn for each in syntaxes if each and (drawn := self._candidate(each))]
        draw.favoured_key = None
        if not candidates:
            return PING
        syntax, command, _ = self.command_set.coverage.rarest(candidates, setting)
        lacking = self.command_set.lacking(syntax.name)
        # Where the target lacks an argument that has no keyword, a stray word would be just that.
        if draw.chance(1.5 * draw.fault_rate) and not any(map(str.islower, lacking)):
            command = mutations.damaged(command, syntax, draw, lacking)
        return mutations.recased(command, syntax, draw) if draw.chance(0.08) else command

    def _candidate(self, syntax: Syntax) -> Candidate | None:
        lacking = self.command_set.lacking(syntax.name)
        for _ in range(_TRIES):
            command, options = syntax.sample(self.draw)
            if options.isdisjoint(lacking):
                return candidate(syntax, command, options, self.draw)
        return None

    def command(
        self,
        syntax: Syntax | None,
        about: bytes | None = None,
        *,
        rivals: Sequence[Syntax | None] = (),
        setting: str = "",
    ) -> Step:
        """As `words`, but it leaves its client free: one that would wait is not sent."""
        for _ in range(_TRIES):
            words = self.words(syntax, about, rivals=rivals, setting=setting)
            if not self._may_wait(words):
                return self.step(*words)
        return self.step(*PING)

    def _may_wait(self, words: Words) -> bool:
        entry = find_command(words)
        if entry is None or Flag.BLOCKS not in entry.flags:
            return False
        if entry.group == "stream":
            return b"BLOCK" in map(bytes.upper, words) and self.draw.chance(0.9)
        sources = entry.keys(words)[: 1 if "MOVE" in entry.name or "PUSH" in entry.name else None]
        return all(self.draw.kind_of(key) == "none" for key in sources)

    def fill(self, filling: str, key: bytes) -> Steps:
        """Make `key` anew, mostly with a TTL, so that losing it or keeping it will show."""
        if filling not in FILLINGS:
            return
        draw = self.draw
        draw.new_command()
        commands: list[Words] = [] if draw.kind_of(key) == "none" else [(b"DEL", key)]
        commands += FILLINGS[filling].commands(draw, key)
        if draw.chance(0.7):
            name, lifetime = draw.pick(_TTLS)
            commands.append((name, key, lifetime))
        yield from (Setup(*step) for step in together(draw.client, commands))

    def prepare(self, syntax: Syntax | None) -> Steps:
        """See that there is a key for `syntax` to work on. `prepared_key` may then name it."""
        self.prepared_key = None
        if syntax is None:
            return
        draw, name = self.draw, filling_for(syntax)
        if name == "generic":
            held = draw.keys_holding("none") != draw.keys
            name = self.group_for(draw.pick(draw.keys)) if held else self.typed_group()
        if name not in FILLINGS:
            return
        filling = FILLINGS[name]
        fitting = [key for key in draw.keys_holding(filling.kind) if filling.fits(draw, key)]
        wants_more = len(fitting) < 2 and syntax.names_many_keys
        if draw.chance(0.85 if not fitting else 0.4 if wants_more else 0.06):
            fitting = [draw.pick([key for key in draw.keys if key not in fitting] or fitting)]
            yield from self.fill(name, fitting[0])
        if fitting and filling.is_particular and not syntax.stores_in_first_key:
            self.prepared_key = draw.pick(fitting)


def together(client: int, commands: Sequence[Words]) -> list[Step]:
    """Steps that go out in one write."""
    last = len(commands) - 1
    return [Step(client, command, pipelined=at < last) for at, command in enumerate(commands)]
