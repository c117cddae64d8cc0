"""redquake's commands and state machine inside Hypothesis tests of your own."""

import hiredis
import redis
from hypothesis import HealthCheck, given, settings, strategies
from hypothesis.stateful import invariant, rule, run_state_machine_as_test

import redquake


class CappedLog(redquake.ConformanceMachine):
    """The inherited rule sends list commands too. Each reply is held against Redis."""

    only = "list"

    def __init__(self):
        super().__init__()
        self.entries = []

    @rule(entry=strategies.binary(max_size=8))
    def append(self, entry):
        self.call("LPUSH", "log", entry)
        self.call("LTRIM", "log", 0, 2)
        self.entries.insert(0, entry)

    @invariant()
    def keeps_the_last_three(self):
        assert self.call("LRANGE", "log", 0, -1) == self.entries[:3]


def test_a_capped_log(redquake_server):
    CappedLog.url = redquake_server.url

    run_state_machine_as_test(
        CappedLog, settings=settings(max_examples=10, stateful_step_count=20, deadline=None)
    )


@settings(max_examples=50, deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(redquake.commands("hash", "ZADD"))
def test_a_request_parses_as_it_was_packed(command):
    reader = hiredis.Reader()
    reader.feed(b"".join(redis.Connection().pack_command(*command)))
    assert reader.gets() == list(command)
