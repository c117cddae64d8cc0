"""The strategies and the state machine that users get."""

from random import Random

import pytest
from hypothesis import HealthCheck, Phase, find, seed, settings
from hypothesis.database import InMemoryExampleDatabase
from hypothesis.errors import FailedHealthCheck, Unsatisfiable
from hypothesis.internal.conjecture import providers
from hypothesis.stateful import initialize, rule, run_state_machine_as_test

import redquake
from redquake_conformance.triage.causes import Casebook
from testkit.planted.relay import relay
from testkit.planted.rewriting_proxy import rewriting

QUICK = settings(
    deadline=None, derandomize=False, database=None, suppress_health_check=list(HealthCheck)
)
SLOW = [HealthCheck.too_slow]


@pytest.fixture(autouse=True)
def _seeds_alone_decide(monkeypatch):
    """Hypothesis also draws the constants of whichever of our modules are loaded by now."""
    monkeypatch.setattr(providers, "_get_local_constants", providers.Constants)
    providers.CONSTANTS_CACHE.cache.clear()


def test_a_command_shrinks_to_its_plainest_form():
    patient = settings(QUICK, max_examples=5000)
    sets = redquake.commands("SET")
    found = find(sets, lambda words: b"NX" in words, settings=patient, random=Random(1))

    assert found == (b"SET", b"k1:string", found[2], b"NX")
    assert found[2] in (b"a", b"aa")
    with pytest.raises(redquake.UsageError, match="'BLPOP' is neither"):
        redquake.commands("BLPOP")


@pytest.mark.usefixtures("without_probing")
def test_a_bug_is_shrunk_and_then_comes_from_the_example_database(start_redis):
    saving = settings(QUICK, database=InMemoryExampleDatabase(), stateful_step_count=6)
    with rewriting(start_redis(), "STRLEN:exists") as target:

        class Strings(redquake.ConformanceMachine):
            url, only = target, "APPEND,STRLEN"
            _hypothesis_internal_use_seed = 1  # `@seed` would turn the database off

        for phases in ([Phase.generate, Phase.shrink], [Phase.reuse]):
            with pytest.raises(AssertionError, match="STRLEN gives a wrong reply") as failure:
                run_state_machine_as_test(Strings, settings=settings(saving, phases=phases))
            lines = [line for line in str(failure.value).splitlines()[1:] if line[0] != "#"]
            assert len(lines) <= 3
        Strings.close_target()


def test_real_redis_passes(start_redis):
    @seed(1)
    class Everything(redquake.ConformanceMachine):
        url = f"redis://127.0.0.1:{start_redis()}"

    run_state_machine_as_test(Everything, settings=settings(QUICK, max_examples=15))
    machine = Everything()
    assert machine.call("SET", "mine", 1) == b"OK"
    with pytest.raises(redquake.UsageError, match="needs --disposable"):
        machine.call("FLUSHALL")
    machine.teardown()
    Everything.close_target()


@pytest.mark.usefixtures("without_probing")
def test_an_example_that_cannot_be_judged_is_no_pass(start_redis, monkeypatch):
    monkeypatch.setattr(Casebook, "resembling", lambda self, found: True)  # all is known
    few = settings(QUICK, max_examples=1, stateful_step_count=2)
    with relay(
        start_redis(), lambda w: [b"DECR", w[1]] if w[0] == b"INCR" and w[1:] else w
    ) as target:

        class Known(redquake.ConformanceMachine):
            url, only = target, "GET"

            @initialize()
            def meet_the_difference(self):
                self.call("SET", "mine", 5)
                self.call("INCR", "mine")

        class Silent(redquake.ConformanceMachine):
            url, only = target, "GET"

            @rule()
            def send(self):
                pass

        for machine in (Known, Silent):
            with pytest.raises((FailedHealthCheck, Unsatisfiable), match=r"filter|satisfy"):
                run_state_machine_as_test(
                    machine, settings=settings(few, suppress_health_check=SLOW)
                )
            machine.close_target()
