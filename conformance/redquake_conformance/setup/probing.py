"""Finds the commands and options that a target lacks, so that they are not taken for bugs."""

import contextlib
import re
from collections.abc import Callable, Iterator
from itertools import islice
from random import Random
from typing import NamedTuple

from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.grammar import Syntax
from redquake_conformance.generate.naming import KEYS, Naming
from redquake_conformance.generate.pools.scripts import CANARY
from redquake_conformance.generate.syntax import SYNTAXES
from redquake_conformance.oracle.engine.judge import NOT_PERMITTED
from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.replies import plain
from redquake_conformance.story.fixtures import FIXTURES
from redquake_conformance.story.prefixing import under_prefix
from redquake_conformance.story.steps import PING, Step, Words, about, keys_of
from redquake_conformance.story.tags import PLAINEST_TAG
from redquake_conformance.target.listing import LISTING_BYTES, from_docs, from_table
from redquake_conformance.target.safety import NO_SUCH_COMMAND, SETS_A_GLOBAL, refusal
from redquake_conformance.target.server_state import ServerState
from redquake_conformance.target.target import Target
from redquake_reference.engine import Wait
from redquake_reference.redirects import is_redirect
from redquake_reference.wire import Error, Loose, Reply, Several, Status
from redquake_worlds.external.connection import Breakage, Broken, TargetConnection, Unreachable
from redquake_worlds.external.footprint import CONNECTION_BYTES, HISTOGRAM_BYTES
from redquake_worlds.external.naming import new_prefix

INLINE = "inline commands"

LACKS_COMMAND = re.compile(
    r"unknown (sub)?command|unsupported|not (yet )?(supported|implemented|allowed|available)"
    r"|unimplemented|(does not|doesn't) support|forbid|disabled|^NOPERM|^NOPROTO",
    re.IGNORECASE,
)
_UNKNOWN_COMMAND = re.compile(r"unknown (sub)?command", re.IGNORECASE)
_BAD_SYNTAX = re.compile(r"syntax|wrong number|unknown|unrecogni", re.IGNORECASE)
_KEYS = [key + PLAINEST_TAG for key in KEYS[:3]]  # on one shard, so that none is refused
_SAMPLES_PER_OPTION = 10
_TRIES_PER_SHAPE = 2
_CHANGES_CONNECTION = ("connection", "pubsub", "transactions")


class Rejection(NamedTuple):
    """A valid use of a command or an option that the target turned down."""

    command: str
    options: tuple[str, ...]
    steps: list[Step]
    expected: Reply
    answer: Reply | Breakage
    as_unknown: bool = False  # as it does a name that no server has


class _Failure(NamedTuple):
    command: Words
    answer: Reply | Breakage
    alike: list[Words]  # other uses of the same options


class Prober:
    """Sends each command and option with valid arguments, on a spare connection."""

    def __init__(self, target: Target, on_death: Callable[[list[Step]], None]) -> None:
        self._target = target
        self._on_death = on_death
        self._prefix = new_prefix()
        self._connection: TargetConnection | None = None
        self._timeout_s = 2.0
        self._server_state = ServerState(target)
        self.rejections: dict[str, Rejection] = {}  # by a name such as GETEX or SET NX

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
            self._read_listing()
            self._target.runs_canary = self._try((*CANARY[:-1], _KEYS[0]), []) == b"alive"
            self._target.memory.check()
        finally:
            self._hang_up()
            self._target.delete(keys, self._target.databases)
            self._server_state.put_back()

    def _read_listing(self) -> None:
        for command, read in (((b"COMMAND", b"DOCS"), from_docs), ((b"COMMAND",), from_table)):
            if not self._target.listed:
                self._target.memory.spend(LISTING_BYTES)
                answer = self._try(command, [])
                self._target.listed = read(plain(answer)) if isinstance(answer, list) else {}

    def _probe_command(self, name: str, syntaxes: list[Syntax]) -> None:
        setup: list[Words] = [(b"DEL", key) for key in _KEYS]
        setup += [
            about(key, line)
            for key in _KEYS[:2]
            for line in FIXTURES.get(syntaxes[0].entry.group, ())
        ]
        plainest = syntaxes[0].plain_options
        proven: set[str] = set()
        failed: dict[str, _Failure] = {}  # each with its plainest use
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
                failed = dict.fromkeys(options, _Failure(command, answer, commands)) | failed
            if name in failed.keys() - proven and not shape:
                break
        lacking = failed.keys() - proven
        if name in lacking:
            self._target.unsupported.add(name)
            self._keep_rejection(name, (), setup, failed[name])
            return
        if lacking:
            self._target.unsupported_options[name] = lacking
        if proven:
            self._target.proven_options[name] = proven - {name}
        for option in lacking:
            self._keep_rejection(name, (option,), setup, failed[option])

    def _keep_rejection(
        self, name: str, options: tuple[str, ...], setup: list[Words], failure: _Failure
    ) -> None:
        command, answer, alike = failure
        full_name = " ".join((name, *options))
        if isinstance(answer, Error) and (
            answer.code == "NOPERM" or NOT_PERMITTED.search(answer.message)
        ):
            self._target.denied.add(full_name)
            return
        # Only where Redis succeeds does a replay show the difference, as any two ERRs match.
        better = next((each for each, succeeds in self._valid(alike, setup) if succeeds), command)
        if better != command and isinstance(again := self._try(better, setup), Error):
            command, answer = better, again
        made = [line for line in setup if line[0] != b"DEL" and set(keys_of(line)) & set(command)]
        expected = self._model_after(made).predict(0, command, self._target.clock.now_ms()).reply
        assert not isinstance(expected, Wait)
        steps = [Step(0, words) for words in (*made, command)]
        as_unknown = not options and self._is_unknown(answer)
        self.rejections[full_name] = Rejection(name, options, steps, expected, answer, as_unknown)

    def _samples(
        self, syntaxes: list[Syntax], setup: list[Words]
    ) -> list[tuple[frozenset[str], list[Words]]]:
        """Commands for each set of options, those with the fewest options first."""
        model, naming = self._model_after(setup), Naming(_KEYS, PLAINEST_TAG)
        # A seed of its own, so that what one command shows does not turn on which others exist.
        draw = Draw(Random(syntaxes[0].name), model, b"", self._target.databases, naming)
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
                if not (LACKS_COMMAND.search(reply.message) or _BAD_SYNTAX.search(reply.message)):
                    yield command, False
            elif not (isinstance(reply, Wait) or (isinstance(reply, Several) and not reply)):
                yield command, True

    def _lacks_command(self, answer: Reply | Breakage) -> bool:
        if isinstance(answer, Error):
            return self._is_unknown(answer) or bool(LACKS_COMMAND.search(answer.message))
        return self._is_unknown(answer)

    def _is_unknown(self, answer: Reply | Breakage) -> bool:
        """Whether it answers as it does to a name that no server has."""
        usual = self._no_such_command
        if not isinstance(answer, Error):
            return isinstance(answer, Breakage) and answer is usual
        opening = usual.message.lower() if isinstance(usual, Error) else ""
        opening = opening.partition(NO_SUCH_COMMAND.decode().lower())[0]
        is_usual = len(opening) > len("ERR '") and answer.message.lower().startswith(opening)
        return is_usual or bool(_UNKNOWN_COMMAND.search(answer.message))

    def _try(self, command: Words, setup: list[Words]) -> Reply | Breakage:
        setup = [words for words in setup if self._target.can_send(words[0].decode())]
        if setup:
            self._send(setup)
        self._server_state.prepare_for(command)
        answer = self._send([command])
        self._server_state.put_back()  # each sample is judged as the first of its kind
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
        if answer == b"PONG":
            self._target.proven_options[INLINE] = set()
        else:
            self._target.unsupported.add(INLINE)
            steps = [Step(0, PING, inline=True)]
            given = Breakage.CLOSED if answer is None else answer
            self.rejections[INLINE] = Rejection("PING", (INLINE,), steps, Status(b"PONG"), given)
            if not self._target.is_alive():
                self._on_death([Step(0, (b"PING",), inline=True)])


def _lacks_option(answer: Reply | Breakage, *, should_succeed: bool) -> bool:
    """Each server has its own words for this, so where Redis succeeds any refusal counts."""
    if not isinstance(answer, Error) or "WRONGTYPE" in answer.message:
        return False
    return should_succeed or bool(_BAD_SYNTAX.search(answer.message))
