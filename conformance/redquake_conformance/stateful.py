"""A Hypothesis state machine over a target, for users to subclass."""

import atexit
import sys
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import ClassVar, NamedTuple

from hypothesis import currently_in_test_context, reject, strategies
from hypothesis.stateful import RuleBasedStateMachine, rule

from redquake_conformance.execute.session import Session
from redquake_conformance.generate.command_set import GROUPS
from redquake_conformance.generate.strategies import commands_among, syntaxes_named
from redquake_conformance.oracle.difference import Difference, NotJudged
from redquake_conformance.oracle.engine.oracle import EngineOracle
from redquake_conformance.oracle.engine.predictability import is_predictable
from redquake_conformance.oracle.engine.readback import aspects_of, ways_to_read
from redquake_conformance.replies import as_sent, describe, plain, without_prefix
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.setup.probing import Prober
from redquake_conformance.story.steps import READER, Step, Words, keys_of, may_write
from redquake_conformance.target.safety import refusal
from redquake_conformance.triage.acceptance import Acceptance
from redquake_conformance.triage.findings import script_of
from redquake_conformance.triage.known import KnownDifference, read_known
from redquake_conformance.triage.reproducer import Reproducer
from redquake_conformance.triage.triage import Triage
from redquake_core.budget import Budget
from redquake_core.errors import UsageError
from redquake_reference.wire import Plain, Reply
from redquake_reference.wire.inline import join_words
from redquake_worlds.external.connection import Broken

Word = bytes | str | int | float


class _Opened(NamedTuple):
    """What all the examples of one machine share."""

    settings: object
    stack: ExitStack
    triage: Triage
    commands: strategies.SearchStrategy[Words]


class ConformanceMachine(RuleBasedStateMachine):
    """Sends commands to a target, and fails where a reply or a key is not as Redis would have it.

    Set `url` or `start` in a subclass. Each example has keys and a connection of its own.
    Rules and invariants of your own reach the target through `call`.

    An example is rejected once the model can no longer follow the target, as after a known
    difference in data, and also if nothing in it was compared.
    """

    url: ClassVar[str | None] = None
    start: ClassVar[str | None] = None  # a command with {port} in it
    only: ClassVar[str] = ""  # groups or commands for the rule `send`, such as "list,DEL"
    profile: ClassVar[str | None] = None
    known: ClassVar[str | PathLike[str] | None] = None

    _opened: ClassVar[dict[type, _Opened]] = {}

    def __init__(self) -> None:
        super().__init__()
        _, _, self._triage, self._commands = self._open()
        self._target = target = self._triage.reproducer.target
        if target.process is not None and target.process.ending() is not None:
            target.restart()
        self._session = Session(target)
        self._oracle = EngineOracle(target, self._session.prefix)
        self._steps: list[Step] = []
        self._has_compared = False

    @property
    def prefix(self) -> bytes:
        """What `call` puts before each key, for when your own client shares the keys."""
        return self._session.prefix

    @rule(command=strategies.runner().flatmap(lambda machine: machine._commands))
    def send(self, command: Words) -> None:
        step = Step(0, command)
        is_safe = refusal(command, self._target) is None
        if is_safe and is_predictable(step, self._oracle.model, self._steps, self.prefix):
            self.call(*command)

    def call(self, *words: Word) -> Plain:
        """The target's reply as bytes, a number, a list or None. An error is returned, not raised.

        Raises AssertionError if the reply, or a key that the command wrote, is not as in Redis.
        """
        __tracebackhide__ = True
        if not words:
            raise UsageError("call needs a command")
        command = tuple(w if isinstance(w, bytes) else str(w).encode() for w in words)
        reply = self._exchange(Step(0, command))
        for key in dict.fromkeys(keys_of(command) if may_write(command) else ()):
            self._read_back(key)
        return plain(without_prefix(reply, self.prefix))

    def teardown(self) -> None:
        self._session.close()
        # Rejecting an example that is failing would hide its failure.
        if not self._has_compared and sys.exception() is None and currently_in_test_context():
            reject()

    @classmethod
    def close_target(cls) -> None:
        """Stops a target that `start` began. Without this, that happens when Python exits."""
        if opened := cls._opened.pop(cls, None):
            opened.stack.close()

    def _exchange(self, step: Step) -> Reply:
        __tracebackhide__ = True
        (exchange,) = self._session.run([step])
        self._steps.append(step)
        try:
            differences = list(self._oracle.judge([exchange]))
            for found in differences:
                self._consider(found)
            can_follow = not any(found.ends_run for found in differences)
            self._has_compared |= not differences
        except NotJudged:
            if isinstance(exchange.reply, Broken):
                raise AssertionError(f"{join_words(step.command)}: {exchange.reply}") from None
            can_follow = False
        if not can_follow or isinstance(exchange.reply, Broken):
            reject()
        return exchange.reply

    def _read_back(self, key: bytes) -> None:
        __tracebackhide__ = True
        model, database = self._oracle.model, self._target.address.database
        peek = model.peeker(database, self.prefix)
        for aspect in aspects_of(model.value(database, self.prefix + key), self._target):
            for read in next(ways_to_read(aspect, key, self._target, peek), []):
                if not model.client(0).transaction:
                    self._exchange(Step(READER, read))

    def _consider(self, found: Difference) -> None:
        __tracebackhide__ = True
        found.steps, found.prefix = list(self._steps), self.prefix
        self._target.memory.check()
        triage = self._triage
        if triage.casebook.resembling(found) or triage.reproducer.another_profile_allows(found):
            return
        expected, actual = found.expected, found.actual
        if not isinstance(expected, str):
            expected = describe(as_sent(expected, found.protocol), self.prefix)
        given = str(actual) if isinstance(actual, Broken) else describe(actual, self.prefix)
        story = [step for step in self._steps[:-1] if step.client != READER] + self._steps[-1:]
        lines = [
            f"{found.command} {found.mismatch.detail}",
            *script_of([Step(0, step.command) for step in story]),
            f"# {self._target.profile.release.series}: {expected}",
            f"# target: {given}",
        ]
        raise AssertionError("\n".join(lines))

    @classmethod
    def _open(cls) -> _Opened:
        settings = (cls.url, cls.start, cls.only, cls.profile, cls.known)
        if cls not in cls._opened or cls._opened[cls].settings != settings:
            cls.close_target()
            if (cls.url is None) == (cls.start is None):
                raise UsageError(f"{cls.__name__} must set either url or start")
            known = read_known(Path(cls.known)) if cls.known else []
            with ExitStack() as stack:
                spec = TargetSpec(cls.url, cls.start, profile=cls.profile)
                target = stack.enter_context(open_target(spec))
                names = [name.strip() for name in cls.only.split(",") if name.strip()]
                wanted = syntaxes_named(names, target.profile)
                triage = Triage(Reproducer(target), Budget(0.0, None), 0.0, GROUPS)
                Prober(target, _fail_on_crash).probe()
                Acceptance([k for k in known if isinstance(k, KnownDifference)]).retry(triage, {})
                syntaxes = [syntax for syntax in wanted if target.can_send(syntax.name)]
                if not syntaxes:
                    raise UsageError(f"{target.name} has none of the commands asked for")
                commands = commands_among(syntaxes, target.profile, target.unsupported_options)
                cls._opened[cls] = _Opened(settings, stack.pop_all(), triage, commands)
            atexit.register(cls.close_target)
        return cls._opened[cls]


def _fail_on_crash(steps: list[Step]) -> None:
    raise AssertionError("\n".join(["the server went down after", *script_of(steps)]))
