"""An engine that judges another server's replies, as conformance has it do."""

from random import Random

from redquake_reference.engine import Chooser, Engine
from redquake_reference.wire import Loose
from redquake_reference.wire.inline import split_words

START_MS = 1_800_000_000_000


class Judge(Chooser):
    def __init__(self, slack_ms=0, quirks=frozenset()):
        super().__init__(Random(0))
        self.slack_ms = slack_ms
        self.now_ms = START_MS
        self.engine = Engine(self, quirks)
        self.client = self.engine.connect(lambda reply: None)
        self.seen = None
        self.gave_up = False

    def choose(self, own, adopt):
        try:
            choice = adopt(self.seen)
        except (TypeError, ValueError, LookupError, AttributeError):
            return own
        return own if choice is None else choice

    def unspecified(self, *, effect):
        self.gave_up = True

    def run(self, *lines):
        """The last line's reply, with no other server to follow."""
        return [self._execute(line, None) for line in lines][-1]

    def accepts(self, line, seen):
        return _fits(self._execute(line, seen), seen)

    def _execute(self, line, seen):
        self.seen = seen
        return self.engine.execute(self.client, split_words(line.encode()), self.now_ms)


def _fits(expected, seen):
    if isinstance(expected, Loose):
        return expected.allows(seen)
    if isinstance(expected, list):
        return len(expected) == len(seen) and all(map(_fits, expected, seen))
    return expected == seen
