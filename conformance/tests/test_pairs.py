"""The systematic pass finds simple bugs whatever the seed, and jobs report each of them once."""

import math
import sys
from itertools import combinations, product

import pytest

from conformance.tests.plans import search
from redquake_conformance.conform import Plan, conform
from redquake_conformance.generate.command_set import GROUPS, CommandSet
from redquake_conformance.generate.dry_runs import KeySharing
from redquake_conformance.generate.effects import Effects, Setting
from redquake_conformance.generate.pairs import Context, State, cases_by_turn
from redquake_conformance.generate.syntax import SYNTAXES
from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.setup.opening import TargetSpec
from redquake_conformance.story.steps import EMPTY_KEY
from redquake_conformance.target.target import Target
from redquake_reference.engine.profiles import PROFILES
from redquake_reference.wire import Error
from redquake_worlds.external.address import Address
from testkit.planted import simple_bugs


def cases_of(name, disposable=True):
    target = Target(Address.loopback(1), disposable, databases=[0])  # never connected to
    syntax = next(each for each in SYNTAXES if each.name == name)
    turns = cases_by_turn(syntax, CommandSet(target, GROUPS))
    return [case for cases in turns.values() for case in cases]


def with_bug(bug):
    return TargetSpec(start=f"{sys.executable} {simple_bugs.__file__} {bug} --port {{port}}")


def test_any_two_of_variant_state_and_context_meet():
    cases = [case for case in cases_of("SETRANGE") if len(case.command) > 1]
    rows = [(case.command, case.states[0], case.context) for case in cases]
    columns = [set(column) for column in zip(*rows, strict=True)]
    assert columns[1:] == [set(State) - {State.OTHER_TYPE}, set(Context)]
    for a, b in combinations(range(3), 2):
        assert {(row[a], row[b]) for row in rows} == set(product(columns[a], columns[b]))


def test_options_that_exclude_each_other_are_sent_together():
    sent = {tuple(filter(bytes.isupper, case.command[3:])) for case in cases_of("SET")}
    assert sent >= {(b"NX", b"XX"), (b"XX", b"NX"), (b"EX", b"KEEPTTL"), (b"PX", b"PX")}


def test_the_empty_key_and_whole_server_commands_need_a_disposable_target():
    assert any(EMPTY_KEY in case.command for case in cases_of("SET"))
    assert not any(EMPTY_KEY in case.command for case in cases_of("SET", disposable=False))
    assert not cases_of("FLUSHALL", disposable=False)


@pytest.mark.parametrize(
    ("bug", "groups", "title", "last"),
    [
        ("queued-empty-value", ["string", "transactions"], "brings the server down", 'SET k1 ""'),
        ("bare-scan", ["generic"], "SCAN gets no reply", "SCAN"),
        ("empty-range", ["string"], "SETRANGE", 'SETRANGE k1 1 ""'),
        ("empty-key", ["set"], "SADD", 'SADD "" a'),
    ],
)
@pytest.mark.usefixtures("without_probing")
def test_the_first_turns_find(bug, groups, title, last):
    result = search(with_bug(bug), 8, groups=groups, checks=["pairs"], stop_at_first=True)
    (finding,) = result.findings
    assert title in finding.title
    assert last in finding.script


@pytest.mark.usefixtures("without_probing")
def test_jobs_divide_the_pass_and_report_a_cause_once():
    plan = Plan(1, math.inf, groups=["hyperloglog"], checks=["pairs"], jobs=2)
    result = conform(with_bug("empty-element"), plan).result
    assert [finding.commands for finding in result.findings] == [["PFADD"]]
    assert result.systematic_cases_compared == result.systematic_cases > 100
    assert not any("process" in note or "job" in note for note in result.notes)


@pytest.mark.usefixtures("without_probing")
def test_a_disposable_server_is_not_shared(planted):
    plan = Plan(1, math.inf, groups=["hyperloglog"], checks=["sequences"], jobs=2)
    spec = TargetSpec(planted(), disposable=True)
    result = conform(spec, plan, progress=_interrupt).result
    assert any(note.startswith("One process did the search") for note in result.notes)


def _interrupt(share, note):
    raise KeyboardInterrupt


def test_the_model_refuses_a_negative_database_in_a_client_filter():
    model = Model(0, PROFILES["valkey-9"])
    reply = model.predict(0, (b"CLIENT", b"LIST", b"DB", b"-1"), 0).reply
    assert reply.message == "ERR DB number should be between 0 and 15"


def effects_of(*groups, profile="redis-8"):
    target = Target(Address.loopback(1), True, databases=[0], profile=PROFILES[profile])
    return [case for cases in Effects(CommandSet(target, groups)).likeliest() for case in cases]


def test_every_write_of_a_hash_is_watched_on_fields_that_have_ttls():
    cases = effects_of("hash", "transactions")
    rich = [case for case in cases if any(words[0] == b"HEXPIRE" for words in case.setup)]
    watched = {case.syntax.name for case in rich if case.audience.setting is Setting.WATCHED}
    assert watched >= {"HSET", "HDEL", "HINCRBY", "HINCRBYFLOAT", "HGETEX", "HSETEX", "HPERSIST"}


def test_only_cases_that_change_nothing_share_their_keys():
    target = Target(Address.loopback(1), True, databases=[0])
    usual = [case for case in cases_of("INCRBY") if case.states[0] is State.USUAL]
    by_amount = {
        case.command[2]: case
        for case in usual
        if case.command[1:2] == (b"k1",) and len(case.command) == 3
    }
    cases = [by_amount[amount] for amount in (b"x", b"-1", b"", b"-1")]
    assert list(KeySharing(target).numbers(cases)) == [0, 1, 0, 3]


@pytest.mark.parametrize("profile", ["redis-7.0", "redis-8"])
def test_the_keys_of_every_effect_case_are_made_without_an_error(profile):
    cases = effects_of("stream", "geo", "set", "string", profile=profile)
    # A case that repeats its command has it in its setup, where it may fail as it does later.
    setups = {tuple(words for words in case.setup if words != case.command) for case in cases}
    assert len(setups) > 10
    for setup in setups:
        model = Model(0, PROFILES[profile])
        assert not any(isinstance(model.predict(0, words, 0).reply, Error) for words in setup)


@pytest.mark.parametrize(("fields", "has_lapsed"), [("1 a", False), ("2 a b", True)])
def test_a_hash_lapses_with_its_last_field(fields, has_lapsed):
    model = Model(0, PROFILES["redis-8"])
    for line in ("HSET k1 a 1 b 2", f"HPEXPIRE k1 30 FIELDS {fields}"):
        model.predict(0, tuple(line.encode().split()), 1000)
    assert not model.has_lapsed_hash(1030)
    assert model.has_lapsed_hash(1031) is has_lapsed
