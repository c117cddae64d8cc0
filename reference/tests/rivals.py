"""A judge of another server's replies that also has a clock, which tests move."""

from redquake_reference.wire.inline import split_words
from reference.tests.free_replies import Judge

START_MS = 1_800_000_000_000


class ClockedJudge(Judge):
    def __init__(self, slack_ms=0, **version):
        super().__init__(**version)
        self.slack_ms = slack_ms
        self.now_ms = START_MS

    def run(self, line, seen=None):
        self.seen, self.gave_up = seen, False
        return self.engine.execute(self.client, split_words(line.encode()), self.now_ms)

    def run_all(self, *lines):
        """The last line's reply."""
        return [self.run(line) for line in lines][-1]
