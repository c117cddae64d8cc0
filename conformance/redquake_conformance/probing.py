"""Finds the commands and options that a target lacks, so that they are not taken for bugs."""

import contextlib
import re
from collections.abc import Callable, Iterator
from itertools import islice
from random import Random

from redquake_conformance.generators.draw import Draw
from redquake_conformance.generators.fixtures import FIXTURES
from redquake_conformance.generators.grammar import Syntax
from redquake_conformance.generators.naming import KEYS, Naming
from redquake_conformance.generators.pools.scripts import CANARY
from redquake_conformance.generators.syntax import SYNTAXES
from redquake_conformance.oracle.model import Model
from redquake_conformance.prefixing import under_prefix
from redquake_conformance.safety import NO_SUCH_COMMAND, SETS_A_GLOBAL, refusal
from redquake_conformance.steps import Step, Words, about
from redquake_conformance.tags import PLAINEST_TAG
from redquake_conformance.target.target import Target
from redquake_reference.engine import Wait
from redquake_reference.redirects import is_redirect
from redquake_reference.wire import Error, Loose, Reply, Several
from redquake_worlds.external.connection import Breakage, Broken, TargetConnection, Unreachable
from redquake_worlds.external.footprint import CONNECTION_BYTES, HISTOGRAM_BYTES
from redquake_worlds.external.naming import new_prefix

INLINE = "inline commands"

_LACKS_COMMAND = re.compile(
    r"unknown (sub)?command|unsupported|not (yet )?(supported|implemented|allowed|available)"
    r"|unimplemented|(does not|doesn't) support|forbid|disabled|^NOPERM|^NOPROTO",
    re.IGNORECASE,
)
_BAD_SYNTAX = re.compile(r"syntax|wrong number|unknown|unrecogni", re.IGNORECASE)
_KEYS = [key + PLAINEST_TAG for key in KEYS[:3]]  # on one shard, so that none is refused
_SAMPLES_PER_OPTION = 10
_TRIES_PER_SHAPE = 2
_CHANGES_CONNECTION = ("connection", "pubsub", "transactions")


class Prober:
    """Sends each command and option with valid arguments, on a spare connection."""

    def __init__(self, target: Target, on_death: Callable[[list[Step]], None]) -> None:
        self._target = target
        self._on_death = on_death
        self._prefix = new_prefix()
        self._connection: TargetConnection | None = None
        self._timeout_s = 2.0
        self._random = Random(0)

    def probe(self) -> None:
        keys = [self._prefix + key for key in _KEYS]
        self._target.note(keys, self._target.databases)
        try:
            self._no_such_command = self._try((NO_SUCH_COMMAND,), [])
            if self._no_such_command is Breakage.SILENT:
                self._timeout_s = 0.1 + self._target.clock.round_trip_ms / 100
            offered = [each for each in SYNTAXES if self._target.profile.is_among(each.versions)]
            for name in dict.fromkeys(syntax.name for syntax in offered):
                if self._target.can_send(name):
                    self._probe_command(name, [each for each in offered if each.name == name])
            self._probe_inline()
            self._target.runs_canary = self._try((*CANARY[:-1], _KEYS[0]), []) == b"alive"
            self._target.memory.check()
        finally:
            self._hang_up()
            self._target.delete(keys, self._target.databases)

    def _probe_command(self, name: str, syntaxes: list[Syntax]) -> None:
        setup: list[Words] = [(b"DEL", key) for key in _KEYS]
        setup += [
            about(key, line)
            for key in _KEYS[:2]
            for line in FIXTURES.get(syntaxes[0].entry.group, ())
        ]
        plainest = syntaxes[0].plain_options
        proven: set[str] = set()
        failed: set[str] = set()
        for shape, commands in self._samples(syntaxes, setup):
            options = shape | {name}
            tries = 0 if options <= proven else _TRIES_PER_SHAPE
            for command, succeeds in islice(self._valid(commands, setup), tries):
                answer = self._try(command, setup if syntaxes[0].entry.keys(command) else [])
                if syntaxes[0].entry.group in _CHANGES_CONNECTION:
                    self._hang_up()
                has_options = bool(shape - plainest) or " " in name
                if not self._lacks_command(answer) and not (
                    has_options and _lacks_option(answer, should_succeed=succeeds)
                ):
                    proven |= options
                    break
                failed |= options
            if name in failed - proven and not shape:
                break
        if name in failed - proven:
            self._target.unsupported.add(name)
        elif failed - proven:
            self._target.unsupported_options[name] = failed - proven

    def _samples(
        self, syntaxes: list[Syntax], setup: list[Words]
    ) -> list[tuple[frozenset[str], list[Words]]]:
        """Commands for each set of options, those with the fewest options first."""
        model, naming = self._model_after(setup), Naming(_KEYS, PLAINEST_TAG)
        draw = Draw(self._random, model, b"", self._target.databases, naming)
        draw.edge_rate = draw.fault_rate = draw.big_rate = 0
        shapes: dict[frozenset[str], list[Words]] = {}
        for syntax in syntaxes:
            for _ in range(_SAMPLES_PER_OPTION * len(syntax.options) + 4):
                draw.option_rate = draw.pick((0.15, 0.5))
                command, options = syntax.sample(draw)
                if refusal(command, self._target) is None and SETS_A_GLOBAL not in command:
                    shapes.setdefault(frozenset(options), []).append(command)
        return sorted(shapes.items(), key=lambda item: len(item[0]))

    def _model_after(self, setup: list[Words]) -> Model:
        model = Model(self._target.address.database, self._target.profile)
        for command in setup:
            model.predict(0, command, self._target.clock.now_ms())
        return model

    def _valid(self, commands: list[Words], setup: list[Words]) -> Iterator[tuple[Words, bool]]:
        """Those that Redis would answer at once, each with whether it would succeed."""
        for command in commands:
            reply = self._model_after(setup).predict(0, command, self._target.clock.now_ms()).reply
            reply = reply.reply if isinstance(reply, Loose) else reply
            if isinstance(reply, Error):
                if not (_LACKS_COMMAND.search(reply.message) or _BAD_SYNTAX.search(reply.message)):
                    yield command, False
            elif not (isinstance(reply, Wait) or (isinstance(reply, Several) and not reply)):
                yield command, True

    def _lacks_command(self, answer: Reply | Breakage) -> bool:
        """Whether it answers as it does to a name that no server has."""
        usual = self._no_such_command
        if not isinstance(answer, Error):
            return isinstance(answer, Breakage) and answer is usual
        opening = usual.message.lower() if isinstance(usual, Error) else ""
        opening = opening.partition(NO_SUCH_COMMAND.decode().lower())[0]
        is_usual = len(opening) > len("ERR '") and answer.message.lower().startswith(opening)
        return is_usual or bool(_LACKS_COMMAND.search(answer.message))

    def _try(self, command: Words, setup: list[Words]) -> Reply | Breakage:
        setup = [words for words in setup if self._target.can_send(words[0].decode())]
        if setup:
            self._send(setup)
        answer = self._send([command])
        if isinstance(answer, Breakage) and not self._target.is_alive():
            self._on_death([Step(0, words) for words in (*setup, command)])
            return None
        return None if is_redirect(answer) else answer  # it knows the command, at least

    def _send(self, commands: list[Words]) -> Reply | Breakage:
        self._target.memory.spend(CONNECTION_BYTES + HISTOGRAM_BYTES * len(commands))
        try:
            self._connection = self._connection or self._connect()
            replies = self._connection.call_all([under_prefix(c, self._prefix) for c in commands])
        except Unreachable:
            return Breakage.CLOSED
        except Broken as broken:
            self._hang_up()
            return broken.how
        self._target.memory.raise_if_oom(replies)
        if any(isinstance(reply, Error) for reply in replies):
            self._hang_up()  # as some targets do
        return replies[-1]

    def _connect(self) -> TargetConnection:
        return self._target.connect(_KEYS[0], self._timeout_s)

    def _hang_up(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _probe_inline(self) -> None:
        answer: Reply = None
        with (
            contextlib.suppress(Broken, Unreachable),
            contextlib.closing(self._connect()) as connection,
        ):
            connection.send(b"PING\r\n")
            answer = connection.receive()
        if answer != b"PONG":
            self._target.unsupported.add(INLINE)
            if not self._target.is_alive():
                self._on_death([Step(0, (b"PING",), inline=True)])


def _lacks_option(answer: Reply | Breakage, *, should_succeed: bool) -> bool:
    """Each server has its own words for this, so where Redis succeeds any refusal counts."""
    if not isinstance(answer, Error) or "WRONGTYPE" in answer.message:
        return False
    return should_succeed or bool(_BAD_SYNTAX.search(answer.message))
