"""Asks the engine whether it allows another server's reply."""

from random import Random

from redquake_reference.engine import Chooser, Engine
from redquake_reference.engine.config import Config
from redquake_reference.engine.profiles import OLDEST
from redquake_reference.wire import Error, Loose, Pairs
from redquake_reference.wire.inline import split_words


class Judge(Chooser):
    """An engine that has run `lines`, and that follows the replies it is shown."""

    def __init__(self, *lines, quirks=frozenset(), profile=OLDEST):
        super().__init__(Random(0))
        self.seen = None
        self.gave_up = False
        self.engine = Engine(self, Config(profile.flipping(*quirks), appendonly=False))
        self.client = self.engine.connect(lambda reply: None)
        for line in lines:
            assert not isinstance(self.run(line), Error), line

    def choose(self, own, adopt):
        try:
            choice = adopt(self.seen)
        except (TypeError, ValueError, LookupError, AttributeError):
            return own
        return own if choice is None else choice

    def unspecified(self, *, effect):
        self.gave_up = True

    def run(self, line, seen=None):
        self.seen, self.gave_up = seen, False
        return self.engine.execute(self.client, split_words(line.encode()), 0)

    def predicts(self, line):
        assert not isinstance(self.run(line), Error)
        return not self.gave_up

    def allows(self, line, seen):
        """`seen` is a plain reply, or text that holds an array's words."""
        seen = seen.encode().split() if isinstance(seen, str) else seen
        reply = self.run(line, seen)
        assert not self.gave_up
        return _matches(reply, seen)


def _matches(reply, seen):
    if isinstance(reply, Loose):
        return reply.allows(seen)
    if isinstance(reply, Pairs):
        reply = [item for pair in reply for item in pair]
    if isinstance(reply, list):
        return len(reply) == len(seen) and all(map(_matches, reply, seen))
    return reply == (float(seen) if isinstance(reply, float) else seen)
