"""Oracles and checks can be swapped in, and a model can be copied and compared."""

import math
from contextlib import closing
from functools import partial

import pytest

from conformance.tests.stories import story
from redquake_conformance import conform as conforming
from redquake_conformance.checks import schedule
from redquake_conformance.checks.check import Check
from redquake_conformance.execute.session import Session
from redquake_conformance.oracle.compare import WRONG_VALUE
from redquake_conformance.oracle.difference import Difference
from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.oracle.engine.oracle import EngineOracle
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.replay import replay
from redquake_conformance.replies import plain
from redquake_conformance.setup import probing
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.triage.reproducer import PATIENT, Reproducer, Trial
from redquake_core.errors import UsageError
from redquake_core.story import read_story
from redquake_reference.engine.profiles import NEWEST


@pytest.fixture
def spec(start_redis):
    return TargetSpec(f"redis://127.0.0.1:{start_redis()}")


def test_the_engine_judges_exchanges_after_they_have_ended(spec):
    steps = story("SADD k1 a b; SPOP k1; SCARD k1; DUMP k1; BLPOP k2 0.01; GET k1")
    with open_target(spec) as target:
        with closing(Session(target)) as session:
            exchanges = session.run(steps)
            with pytest.raises(UsageError, match="needs --disposable"):
                session.run(story("FLUSHALL"))
        assert target.ask(b"DBSIZE") == 0
        assert not list(EngineOracle(target, session.prefix).judge(exchanges))

        exchanges[2] = exchanges[2]._replace(reply=2)
        (found,) = EngineOracle(target, session.prefix).judge(exchanges)
        assert (found.command, found.steps) == ("SCARD", steps[:3])

        reproducer = Reproducer(target, partial(EngineOracle, target))
        assert reproducer.run(steps, Trial(ReadBack.NONE, PATIENT)) == []
        assert reproducer.most_steps_judged == len(steps)


class Counting(Check):
    """Wants a count of 2, which takes a story that is repeated."""

    name = "counting"

    def take_turn(self):
        self.report(
            self.replay(story("INCR k1"), {"times": 3}, self.search.triage.reproducer), {"times": 3}
        )

    @classmethod
    def replay(cls, steps, settings, reproducer):
        with closing(Session(reproducer.target)) as session:
            count = session.run(steps * settings["times"])[-1].reply
        return (
            Difference(
                WRONG_VALUE, steps[0].command, 2, count, 0, steps=steps, prefix=session.prefix
            )
            if count != 2
            else None
        )


def test_a_check_reports_a_story_that_it_replays_itself(spec, monkeypatch, tmp_path):
    monkeypatch.setattr(schedule, "CHECKS", [Counting])
    monkeypatch.setattr(probing, "SYNTAXES", [])
    plan = conforming.Plan(seed=1, seconds=math.inf, runs=2, checks=["counting"])
    outcome = conforming.conform(spec, plan)
    (finding,) = outcome.result.findings
    (path := tmp_path / "story.json").write_bytes(outcome.files[finding.story])
    saved = read_story(path)
    assert replay(saved, spec).result.findings[0].actual == "(integer) 3"
    saved.settings["times"] = 2
    assert replay(saved, spec).result.verdict == "valid"


def after(text, model=None):
    model = model or Model(0, NEWEST)
    replies = [model.predict(step.client, step.command, 1000).reply for step in story(text)]
    return model, replies


_BUSY = (
    "RPUSH l a; HSET h a 1; HPEXPIRE h 50 FIELDS 1 a; ZADD z 1 a; PFADD p a; APPEND t ab;"
    "XADD x 1 a 1; XGROUP CREATE x g 0; 1: BLPOP w 0; 2: XREAD BLOCK 0 STREAMS x $; 3: WATCH l;"
    "3: MULTI; 3: LPOP l; 4: SUBSCRIBE c; 5: HELLO 3; 5: CLIENT TRACKING ON; 5: GET t"
)
_ONWARDS = (
    "RPUSH l b; HPTTL h FIELDS 1 a; HDEL h a; ZINCRBY z 1 a; PFADD p b; APPEND t c; RPUSH w a;"
    "XREADGROUP GROUP g c STREAMS x >; XADD x 2 a 1; 3: EXEC; PUBLISH c a; SCRIPT LOAD 'return 1'"
)


def test_a_copy_goes_on_as_its_original_would_and_leaves_it_alone():
    model, _ = after(_BUSY)
    before, twin = model.digest(), model.copy()
    assert hash(twin.digest()) == hash(before)
    _, replies = after(_ONWARDS, twin)
    assert model.digest() == before != twin.digest()
    assert (set(twin.deliveries), set(twin.notices)) == ({1, 2, 4}, {5})
    assert list(map(plain, after(_ONWARDS, model)[1])) == list(map(plain, replies))
    assert model.digest() == twin.digest()


@pytest.mark.parametrize(
    ("one", "other", "are_equal"),
    [
        ("SADD k a; SADD k b", "SADD k b; SADD k a", True),
        ("SET k ab", "APPEND k a; APPEND k b", True),
        ("RPUSH k a b", "RPUSH k b a", False),
        ("SET k a", "SET k a PX 5", False),
        ("WATCH k; 1: SET k a", "PING; 1: SET k a; WATCH k", False),
        ("PING; 1: PING; BLPOP k 0; 1: BLPOP k 0", "PING; 1: BLPOP k 0; BLPOP k 0", False),
        ("PING; 1: XADD x 1 a a; XREAD BLOCK 0 STREAMS x $", "PING; 1: XADD x 1 a a", False),
    ],
)
def test_a_digest_tells_apart_what_later_replies_could(one, other, are_equal):
    assert (after(one)[0].digest() == after(other)[0].digest()) == are_equal
