"""redquake's commands and state machine inside Hypothesis tests of your own."""

import redis
from hypothesis import HealthCheck, given, settings, strategies
from hypothesis.stateful import invariant, rule, run_state_machine_as_test

import redquake
from redquake_reference.wire import encode_command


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


def test_a_capped_log(start_bundled):
    CappedLog.url = f"redis://127.0.0.1:{start_bundled()}"

    run_state_machine_as_test(
        CappedLog, settings=settings(max_examples=10, stateful_step_count=20, deadline=None)
    )


@settings(max_examples=50, deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(redquake.commands("hash", "ZADD"))
def test_two_encoders_agree(command):
    assert b"".join(redis.Connection().pack_command(*command)) == encode_command(command)
