"""A real server as the oracle."""

from contextlib import closing
from dataclasses import replace

import msgspec
import pytest
import redis

from conformance.tests.stories import words
from redquake_conformance.conform import Plan, conform
from redquake_conformance.oracle.answers import judgements
from redquake_conformance.replay import replay
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.target.command_specs import CommandSpec, read_specs
from redquake_conformance.target.spec_safety import is_harmless, spec_refusal
from redquake_core.conformance import CommandStep, ConformanceStory
from redquake_core.errors import UsageError
from redquake_reference.wire import Error
from testkit.planted.rewriting_proxy import rewriting


@pytest.fixture
def server(start_redis):
    return lambda: start_redis(program="redis-server-8.6")


def url(port):
    return f"redis://127.0.0.1:{port}"


def search(target, oracle, check, groups, runs, **more):
    plan = Plan(1, float("inf"), runs, groups, checks=[check], **more)
    return conform(TargetSpec(target, against=oracle), plan)


def story_of(outcome):
    (finding,) = outcome.result.findings
    return msgspec.json.decode(outcome.files[finding.story], type=ConformanceStory)


def test_vector_sets_are_tested_from_the_docs_alone_and_only_on_our_keys(server):
    ports, seen = (server(), server()), []
    with rewriting(ports[1], seen=seen) as oracle:
        result = search(url(ports[0]), oracle, "documented", ["server"], 3).result

    assert (result.verdict, result.findings) == ("valid", [])
    vectors = {each.name: each for each in result.commands if each.group == "vectorset"}
    assert {each.status for each in vectors.values()} == {"passed"}
    assert vectors["VADD"].succeeded > vectors["VADD"].sent / 4
    assert not {*vectors, "VSIM WITHSCORES"} & {*result.untested}
    assert all(each[1].startswith(b"redquake:") for each in seen if each[0].startswith(b"V"))
    assert not any(each[0].startswith(b"FLUSH") for each in seen)
    for port in ports:
        with closing(redis.Redis(port=port, host="127.0.0.1")) as client:
            assert client.dbsize() == 0


@pytest.mark.parametrize(
    ("bug", "cause", "steps"),
    [
        ("VRANGE:ignores count", "VRANGE: ", 3),
        pytest.param("VREM:keeps", "VREM: leaves the wrong value", 3, marks=pytest.mark.slow),
    ],
)
@pytest.mark.usefixtures("without_probing")
def test_a_bug_in_a_command_that_we_lack_is_shrunk_and_replays(server, bug, cause, steps):
    port, oracle = server(), url(server())
    with rewriting(port, bug) as target:
        outcome = search(target, oracle, "documented", ["server"], 60, stop_at_first=True)
        story, (finding,) = story_of(outcome), outcome.result.findings

        assert finding.cause.startswith(cause), finding.script
        assert len(finding.steps) <= steps, finding.script
        assert finding.expected_from.startswith("oracle (redis 8.6")
        assert outcome.result.replay_options[-2:] == ["--against", oracle]
        for against in (oracle, None):
            (again,) = replay(story, TargetSpec(target, against=against)).result.findings
            assert (again.cause, again.expected_from) == (finding.cause, finding.expected_from)
            assert replay(story, TargetSpec(url(port), against=against)).result.verdict == "valid"


@pytest.mark.usefixtures("without_probing")
def test_the_oracle_outranks_the_model(server):
    port, other = server(), server()
    with rewriting(port, "STRLEN:exists") as odd, rewriting(other, "STRLEN:exists") as as_odd:
        story = ConformanceStory(
            title="",
            seed=1,
            steps=[CommandStep(0, ["SET", "k1", "abc"]), CommandStep(0, ["STRLEN", "k1"])],
        )
        assert replay(story, TargetSpec(odd, against=url(other))).result.verdict == "invalid"
        assert replay(story, TargetSpec(odd, against=as_odd)).result.verdict == "valid"
        assert replay(story, TargetSpec(url(port), against=as_odd)).result.verdict == "invalid"

        shared = search(odd, as_odd, "documented", ["string"], 1, first=[story.steps]).result
        assert not shared.findings
        assert any("both depart from our model in: STRLEN" in note for note in shared.notes)


@pytest.mark.slow
def test_a_target_must_depart_from_the_model_where_the_oracle_does(server):
    target = url(server())
    with rewriting(server(), "RPUSH:left") as oracle:
        outcome = search(target, oracle, "oracle", ["list"], 50, stop_at_first=True)

        assert outcome.result.findings[0].cause == "RPUSH: leaves the wrong value"
        for against in (oracle, None):
            assert replay(story_of(outcome), TargetSpec(target, against=against)).result.findings
        assert replay(story_of(outcome), TargetSpec(oracle)).result.verdict == "valid"


def test_an_oracle_is_not_erased_by_way_of_the_target(server):
    port = server()
    with closing(redis.Redis(port=port, host="127.0.0.1")) as client, rewriting(port) as proxy:
        client.set("theirs", 1)
        spec = TargetSpec(proxy, disposable=True, against=url(port) + "/3")
        with pytest.raises(UsageError, match="the same server"), open_target(spec):
            pass
        with open_target(replace(spec, disposable=False)) as target:
            assert target.oracle is not None
        assert client.get("theirs") == b"1"


def test_what_could_do_harm_is_refused(server):
    with open_target(TargetSpec(url(server()))) as target:
        specs = read_specs(target)
    keyless = CommandSpec("FT.CREATE", "", "", frozenset({"write"}), (), (0, 0, 0), [])
    specs["FT.CREATE"] = keyless
    disposable = replace(target, disposable=True)

    def why(line, *servers):
        return spec_refusal(words(line), servers, [specs])

    assert why("VCARD k1", target) is None
    assert why("FT.CREATE a", disposable, disposable) is None
    for line in ("VCARD theirs", "FT.CREATE a", "ZUNIONSTORE k1 1 theirs"):
        assert "both servers must be disposable" in why(line, disposable, target)
    for line in ("SHUTDOWN", "DEBUG SLEEP 9", "REPLICAOF NO ONE", "BLPOP k1 0", "TRIMSLOTS a"):
        assert why(line, disposable, disposable)
    assert "exhaust" in why("VRANDMEMBER k1 -999999999", disposable, disposable)
    assert not is_harmless(keyless._replace(name="FT.CONFIG"))
    assert specs["ZUNIONSTORE"].key_positions(words("ZUNIONSTORE a 2 b c WEIGHTS 1 2")) == [1, 3, 4]
    assert specs["XREAD"].key_positions(words("XREAD COUNT 1 STREAMS a b 0 0")) == [4, 5]
    assert specs["SORT"].key_positions(words("SORT a")) is None


@pytest.mark.parametrize(
    ("marks", "answers", "passes", "fails"),
    [
        ("", [[1, 2], [1, 2]], [1, 2], [2, 1]),
        ("", [[1, 2], [2, 1]], [2, 1], [1, 3]),
        ("", [[b"id", 1], [b"id", 2]], [b"id", 9], [b"other", 1]),
        ("", [b"a", b"b"], b"c", b"no member"),
        ("", [b"0.33333334"], b"0.33333331", b"0.34"),
        ("nondeterministic_output_order", [[1, 2]], [2, 1], [1, 1]),
        ("nondeterministic_output", [500], 499, -1),
        ("nondeterministic_output", [b"a"], b"b", Error("ERR no")),
    ],
)
def test_a_reply_must_have_what_the_oracle_repeats(marks, answers, passes, fails):
    specs = {"X": CommandSpec("X", "", "", frozenset({marks}), (), (1, 1, 1), [])}

    def differs(reply):
        story = [words("X k1 a b c")]
        return dict(judgements(story, [reply], [[each] for each in answers], specs))[0]

    assert not differs(passes)
    assert differs(fails)


def test_a_key_is_not_compared_once_chance_has_changed_it():
    story = [words(line) for line in ("POP k1", "SHOW k1", "SHOW k2")]

    results = dict(judgements(story, [3, 7, 7], [[1, 5, 5], [2, 5, 5]], {}))

    assert {at: bool(found) for at, found in results.items()} == {0: False, 2: True}
