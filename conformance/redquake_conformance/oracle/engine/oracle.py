"""The engine's verdict on exchanges that happened one after another."""

from collections.abc import Iterator, Sequence

from redquake_conformance.execute.session import Exchange, note_stand_in
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import Difference, NotJudged
from redquake_conformance.oracle.engine.judge import Judge
from redquake_conformance.oracle.engine.model import Model, Prediction
from redquake_conformance.oracle.engine.refusals import Refusals
from redquake_conformance.oracle.engine.timing import Timing
from redquake_conformance.story.steps import Step, filled_in
from redquake_conformance.tally import Tally
from redquake_conformance.target.target import Target
from redquake_reference.engine import Wait
from redquake_reference.wire import Reply, Several
from redquake_worlds.external.connection import Broken


class EngineOracle:
    """An `Oracle`. A run in lockstep calls `predict` and `compare` itself, step by step."""

    def __init__(
        self, target: Target, prefix: bytes, tally: Tally | None = None, model: Model | None = None
    ) -> None:
        tally = tally or Tally()
        self.model = model or Model(target.address.database, target.profile)
        self.timing = Timing(target.clock)
        self.replies = Judge(self.model, tally, prefix, target)
        self.refusals = Refusals(target, self.model, self.replies, tally, prefix)
        self.stand_ins: dict[bytes, bytes] = {}  # the model's own

    def judge(self, exchanges: Sequence[Exchange]) -> Iterator[Difference]:
        for count, exchange in enumerate(exchanges, 1):
            for found in self._differences_in(exchange):
                found.steps = [each.step for each in exchanges[:count]]
                found.protocol = self.model.client(found.client).protocol
                yield found
                if found.ends_run:
                    return

    def _differences_in(self, exchange: Exchange) -> list[Difference]:
        step, actual = exchange.step, exchange.reply
        prediction = self.predict(exchange)
        expected = prediction.reply
        if isinstance(expected, Wait):
            if not expected.timeout_ms or isinstance(actual, Broken):
                raise NotJudged
            expected = self.model.time_out(step.client)  # no other step ran meanwhile
        elif isinstance(expected, Several):
            if len(expected) != 1:
                raise NotJudged
            expected = expected[0]
        if isinstance(actual, Broken):
            hang = Mismatch("hang", actual.how.value)
            return [Difference(hang, step.command, expected, actual, step.client)]
        ended_ms = exchange.began_ms + exchange.took_ms
        if self.timing.was_ambiguous(exchange.began_ms, self.model.deadlines_ms, ended_ms):
            raise NotJudged
        return list(self.compare(step, prediction._replace(reply=expected), actual))

    def predict(self, exchange: Exchange) -> Prediction:
        """The model takes the step, and follows the target wherever Redis is free to choose."""
        step, seen = exchange.step, None if isinstance(exchange.reply, Broken) else exchange.reply
        self.timing.took(exchange.took_ms)
        command = filled_in(exchange.command, self.stand_ins)
        return self.refusals.follow(step, seen) or self.model.predict(
            step.client, command, exchange.began_ms, self.timing.slack_ms, seen
        )

    def compare(self, step: Step, prediction: Prediction, actual: Reply) -> Iterator[Difference]:
        assert not isinstance(prediction.reply, Wait)
        note_stand_in(self.stand_ins, step.command, prediction.reply)
        return self.replies.judge(step, prediction, actual)
