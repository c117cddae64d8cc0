"""Sends one write's worth of steps, and collects all that the target owes for them."""

from collections.abc import Iterator
from dataclasses import dataclass

from redquake_conformance.execute.session import Session
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import (
    HANGS_UP_AFTER_ERROR,
    HANGS_UP_INSTEAD_OF_ERROR,
    Difference,
    NotJudged,
)
from redquake_conformance.oracle.engine.model import Prediction
from redquake_conformance.oracle.engine.oracle import EngineOracle
from redquake_conformance.oracle.engine.predictability import MODEL_FIRST
from redquake_conformance.oracle.lockstep.mover import Mover
from redquake_conformance.story.prefixing import under_prefix
from redquake_conformance.story.slot_steps import slot_step
from redquake_conformance.story.steps import (
    ASKING,
    LAST_DUMP,
    PING,
    RECOVERIES,
    RESTART,
    Step,
    Words,
    may_block,
    name_of,
)
from redquake_core.errors import UsageError
from redquake_reference.engine import Client, Wait
from redquake_reference.redirects import is_redirect
from redquake_reference.wire import OK, Error, Reply, Several
from redquake_worlds.external.connection import Breakage, Broken, Unreachable

_LONGEST_AWAITED_TIMEOUT_MS = 1500
_EARLY_BY_MS = 3
_CONDITIONAL_WRITES = {"SETNX", "MSETNX", "MSETEX", "HSETNX", "RENAMENX", "COPY", "MOVE", "SMOVE"}
_SWEEP_SECONDS = 1.1  # Redis looks this seldom for waiting clients whose slot has left
_STAYS_CONNECTED = Mismatch("state", "leaves a client connected that has lost its permission")
_TIMES_OUT_EARLY = Mismatch("value", "times out early")


@dataclass
class Stepper:
    session: Session
    oracle: EngineOracle
    mover: Mover | None  # on a cluster
    settle_s: float  # for a client to become blocked, or to show that it was woken

    def __post_init__(self) -> None:
        session, oracle = self.session, self.oracle
        self.target, self.clients, self.prefix = session.target, session.clients, session.prefix
        self.model, self.judge, self.timing = oracle.model, oracle.replies, oracle.timing
        self.steps: list[Step] = []  # so far
        self.blocked_in: dict[int, Words] = {}
        self.last_identified: Client | None = None  # the model's client that LAST_ID stands for
        self.has_failed = False  # whether the last reply is or holds an error
        self.declined: set[Words] = set()  # that last answered, rightly, that they did nothing
        self._last_published: Words | None = None

    def execute(self, batch: list[Step], began_ms: int) -> Iterator[Difference]:
        """Stop iterating at a difference that ends the run."""
        for found in self._execute(batch, began_ms):
            if self.oracle.refusals.allows(found.client, found.culprit, found.actual):
                raise NotJudged  # the model had gone first, and cannot take the command back
            yield found

    def _execute(self, batch: list[Step], began_ms: int) -> Iterator[Difference]:
        if self.model.client(batch[0].client).closing:  # while it talked to another node
            self._hang_up(batch[0].client)
        try:
            self.clients[batch[0].client]
        except Unreachable as error:
            self.steps.append(batch[0])
            yield self._break(batch[0], Broken(Breakage.CLOSED, f"no connection: {error}"), None)
            return
        if batch[0].command in RECOVERIES:
            yield from self._recover(batch[0])
        elif self.mover and (move := slot_step(under_prefix(batch[0].command, self.prefix))):
            self.steps.append(batch[0])
            yield from self.mover.execute(batch[0], move, began_ms)
        elif self._needs_the_model_first(batch[0]):
            yield from self._predict_then_send(batch[0], began_ms)
        else:
            yield from self._send_then_predict(batch, began_ms)
        if name_of(batch[0].command) in ("ACL SETUSER", "ACL DELUSER"):
            yield from self._check_killed(batch[0])
        if self.model.deliveries or self.blocked_in or self.clients.messages:
            yield from self._check_deliveries()

    def _needs_the_model_first(self, step: Step) -> bool:
        client = self.model.client(step.client)
        if client.silence is not None:
            return True
        if may_block(step.command) and (client.transaction or self._is_refused_across_shards(step)):
            return False
        return name_of(step.command) in MODEL_FIRST

    def _recover(self, step: Step) -> Iterator[Difference]:
        """To the model, loading the log changes nothing."""
        self.steps.append(step)
        try:
            if step.command == RESTART:
                for client in list(self.clients.open):
                    self._hang_up(client)
                self.model.restart()
                self.target.restart()
            actual = OK if step.command == RESTART else self.session.call(step, step.command)
        except (UsageError, Unreachable) as error:
            yield self._break(step, Broken(Breakage.CLOSED, str(error)), OK)
        except Broken as broken:
            yield self._break(step, broken, OK)
        else:
            yield from self._conclude(step, Prediction(OK), actual)

    def _is_refused_across_shards(self, step: Step) -> bool:
        """Whether the target refuses a harmless read of the same keys."""
        sharding = self.target.sharding
        keys = self.oracle.refusals.keys_in_play(step.client, step.command)
        if sharding.refusal is None or not sharding.may_be_apart(keys):
            return False
        try:
            return sharding.is_refusal(self.target.ask(b"SUNION", *keys))
        except Unreachable:
            return False

    @property
    def has_dump(self) -> bool:
        return LAST_DUMP in self.session.stand_ins and LAST_DUMP in self.oracle.stand_ins

    def _send_then_predict(self, batch: list[Step], began_ms: int) -> Iterator[Difference]:
        exchanges = self.session.send(batch, began_ms)
        self.timing.replied(began_ms)
        for exchange in exchanges:
            self.steps.append(exchange.step)
            prediction = self.oracle.predict(exchange)
            if isinstance(prediction.reply, Wait):
                raise NotJudged  # a proxy that can wait across shards after all
            if isinstance(exchange.reply, Broken):
                # A later command of the same write may have cost us this reply.
                self.steps += batch[len(exchanges) :]
                yield self._break(exchange.step, exchange.reply, prediction.reply)
            else:
                yield from self._conclude(exchange.step, prediction, exchange.reply)

    def _conclude(self, step: Step, prediction: Prediction, actual: Reply) -> Iterator[Difference]:
        name = name_of(step.command)
        if name == "CLIENT ID" and type(actual) is int:
            self.last_identified = self.model.client(step.client)
        elif name.endswith("PUBLISH"):
            self._last_published = step.command
        if name in _CONDITIONAL_WRITES and actual == prediction.reply == 0:
            self.declined.add(step.command)
        elif self.declined:
            self.declined.discard(step.command)
        parts = actual if name == "EXEC" and isinstance(actual, list) else [actual]
        self.has_failed = Error in map(type, parts)
        if isinstance(actual, Error):
            self.clients.just_failed[step.client] = step.command
        else:
            self.clients.just_failed.pop(step.client, None)
        return self.oracle.compare(step, prediction, actual)

    def _predict_then_send(self, step: Step, began_ms: int) -> Iterator[Difference]:
        self.steps.append(step)
        command = under_prefix(step.command, self.prefix)
        marker = ASKING if self.model.client(step.client).asking else PING  # PING would use it up
        prediction = self.model.predict(step.client, command, began_ms, self.timing.slack_ms)
        expected = prediction.reply
        try:
            if isinstance(expected, Wait):
                yield from self._block(step, marker, expected, began_ms)
                return
            self.clients.send([step], [command])
            actual = self._replies_like(step.client, expected)
        except Broken as broken:
            yield self._break(step, broken, expected)
            return
        self.timing.replied(began_ms)
        if isinstance(expected, Several) and len(expected) == 1:
            prediction = prediction._replace(reply=expected[0])
        yield from self._conclude(step, prediction, actual)
        if self.model.client(step.client).closing:
            self._hang_up(step.client)

    def _replies_like(self, client: int, expected: Reply) -> Reply:
        if not isinstance(expected, Several) or len(expected) == 1:
            return self.clients.reply(client)
        replies = Several()
        while len(replies) < len(expected):
            replies.append(self.clients.reply(client))
            if isinstance(replies[0], Error):
                return replies[0]
        return replies

    def _block(self, step: Step, marker: Words, wait: Wait, began_ms: int) -> Iterator[Difference]:
        # Once the marker is answered, the target has the command, and others come after it.
        markers = [marker] if self.target.can_send(name_of(marker)) else []
        commands = [*markers, under_prefix(step.command, self.prefix)]
        self.clients.send([Step(step.client, words) for words in commands], commands)
        if markers:
            self.clients.reply(step.client)
        self.clients.just_failed.pop(step.client, None)
        self.timing.replied(began_ms)
        if not 0 < wait.timeout_ms <= _LONGEST_AWAITED_TIMEOUT_MS:
            self.blocked_in[step.client] = step.command
            if wait.timeout_ms:
                self.timing.wait_ends_ms[step.client] = began_ms + wait.timeout_ms
            return
        actual = self.clients.reply(step.client, wait.timeout_ms / 1000)
        waited_ms = self.target.clock.now_ms() - began_ms
        yield from self._conclude(step, Prediction(self.model.time_out(step.client)), actual)
        if waited_ms < wait.timeout_ms - _EARLY_BY_MS and not isinstance(actual, Error):
            wanted = f"a wait of {wait.timeout_ms} ms, and not of {waited_ms}"
            yield Difference(_TIMES_OUT_EARLY, step.command, wanted, actual, step.client)

    def _check_killed(self, cause: Step) -> Iterator[Difference]:
        for client in [number for number, each in self.model.clients.items() if each.closing]:
            try:
                actual = self.session.call(Step(client, PING), PING)
            except Broken:
                self.blocked_in.pop(client, None)
                self.timing.wait_ends_ms.pop(client, None)
                self._hang_up(client)
            else:
                wanted = "a closed connection"
                yield Difference(_STAYS_CONNECTED, cause.command, wanted, actual, client)

    def _check_deliveries(self) -> Iterator[Difference]:
        """Compare messages and wake-ups, and see that blocked clients stay blocked."""
        deliveries = self.model.deliveries
        # Those that stay blocked come last, so as to be asked when the others have been served.
        for client in dict.fromkeys([*deliveries, *self.clients.messages, *self.blocked_in]):
            expected = deliveries.pop(client, [])
            blocked_in = self.blocked_in.get(client)
            last = self.steps[-1].command
            culprit = blocked_in or (last if slot_step(last) else self._last_published or last)
            stays_blocked = self.model.client(client).wait is not None
            if not stays_blocked:
                self.blocked_in.pop(client, None)
                self.timing.wait_ends_ms.pop(client, None)
            try:
                extra_s = _SWEEP_SECONDS if any(map(is_redirect, expected)) else 0.0
                actual = self.clients.deliveries(client, len(expected), extra_s)
                if stays_blocked:
                    actual += self.clients[client].replies_within(self.settle_s)
            except Broken as broken:
                lost = "is not woken" if blocked_in else "is not delivered"
                detail = lost if broken.how is Breakage.SILENT else broken.how.value
                wanted = expected[0] if expected else "no reply yet"
                yield Difference(Mismatch("hang", detail), culprit, wanted, broken, client)
                return
            if blocked_in and actual and isinstance(actual[-1], Error):
                self.clients.just_failed[client] = blocked_in
            if actual:
                yield from self.judge.judge_deliveries(client, culprit, expected, actual)

    def _break(self, step: Step, broken: Broken, expected: Reply | Wait) -> Difference:
        wanted = "a wait" if isinstance(expected, Wait) else expected
        failed = self.clients.just_failed.pop(step.client, None)
        found = Difference(
            Mismatch("hang", broken.how.value), step.command, wanted, broken, step.client
        )
        if broken.how is Breakage.CLOSED and failed is not None and step.command == PING:
            found.mismatch, found.culprit = HANGS_UP_AFTER_ERROR, failed
            if self.target.hangs_up_after_errors:
                self._hang_up(step.client)
                found.ends_run = False
        elif broken.how is Breakage.CLOSED and isinstance(expected, Error):
            found.mismatch = HANGS_UP_INSTEAD_OF_ERROR
        return found

    def _hang_up(self, client: int) -> None:
        self.clients.close(client)
        self.model.disconnect(client)
        self.judge.queued.pop(client, None)
