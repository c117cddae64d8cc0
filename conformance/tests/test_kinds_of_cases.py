"""Each kind of case that bug reports call for is generated, and comes early."""

from functools import cache
from itertools import product
from random import Random

import pytest

from conformance.tests.stories import words
from redquake_conformance.execute.bursts import any_order
from redquake_conformance.generate import listening, trackers
from redquake_conformance.generate.command_set import GROUPS, CommandSet
from redquake_conformance.generate.composer import Composer
from redquake_conformance.generate.contents import MANY
from redquake_conformance.generate.deadlines import expiry_batches
from redquake_conformance.generate.effects import Effects, Setting
from redquake_conformance.generate.forms import plain_draw
from redquake_conformance.generate.large import large_story
from redquake_conformance.generate.naming import KEYS
from redquake_conformance.generate.pairs import BASIC_TURN, cases_by_turn
from redquake_conformance.generate.pools.users import overlapping_rules
from redquake_conformance.generate.rounds import Rounds
from redquake_conformance.generate.scans import draw_changes
from redquake_conformance.generate.syntax import SYNTAXES
from redquake_conformance.generate.writes import odd_data
from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.replies import plain
from redquake_conformance.story.steps import name_of
from redquake_conformance.target.safety import NEEDS_DISPOSABLE, SELECTING_SCRIPT, refusal
from redquake_conformance.target.target import Target
from redquake_reference.engine.profiles import PROFILES
from redquake_worlds.external.address import Address

PROFILE = PROFILES["redis-8"]
TARGET = Target(Address.loopback(1), True, databases=[0], profile=PROFILE)  # never connected to


@cache
def early_effects():
    groups = ["string", "bitmap", "hash", "set", "sorted-set", "stream"]
    groups += ["transactions", "scripting", "connection"]
    rounds = Effects(CommandSet(TARGET, groups)).likeliest()
    return [case for cases in rounds for case in cases if case.delay <= 2]


def early_replies(name):
    """Each case of that command, with its reply and the model afterwards."""
    for case in (each for each in early_effects() if each.syntax.name == name):
        model = Model(0, PROFILE)
        replies = [model.predict(0, each, 0).reply for each in (*case.setup, case.command)]
        yield case, replies[-1], model


def drawn(move, seed):
    draw = plain_draw(Random(seed), TARGET, (), KEYS[:3])
    steps = []
    for step in move(Composer(draw, CommandSet(TARGET, GROUPS), 2)):
        draw.model.predict(step.client, step.command, 0)
        steps.append(step)
    return steps


@pytest.mark.parametrize(
    "line",
    [
        *("BITCOUNT k1 1 1", "LTRIM k1 2 1", "ZCOUNT k1 (1 1", "XRANGE k1 1-1 1-1"),
        *("GEODIST k1 a a", "SORT k1 BY nosort DESC"),
    ],
)
def test_related_arguments_and_single_options_come_first(line):
    command, command_set = words(line), CommandSet(TARGET, GROUPS)
    turns = (cases_by_turn(s, command_set) for s in SYNTAXES if s.name == name_of(command))
    assert command in [case.command for each in turns for case in each[BASIC_TURN]]


def test_a_write_is_repeated_on_fields_that_have_got_ttls():
    again = [c for c in early_effects() if c.command in c.setup and c.setup[-1][0] == b"HEXPIRE"]
    assert {"HSET", "HMSET", "HSETEX"} <= {case.syntax.name for case in again}


def test_conditions_in_lower_case_meet_present_and_missing_keys():
    for condition in (b"fnx", b"fxx", b"gt", b"nomkstream"):
        assert {bool(c.setup) for c in early_effects() if condition in c.command} == {True, False}


def test_a_count_of_zero_is_watched_and_heard():
    settings = {c.audience.setting for c in early_effects() if c.command == words("SPOP k1 0")}
    assert settings >= {Setting.WATCHED, Setting.HEARD}


def test_a_trim_meets_an_acknowledged_entry_behind_a_pending_one():
    assert any(
        b"ACKED" in case.command and trimmed and model.peek(0, *words("XRANGE k1 1-1 1-1"))
        for case, trimmed, model in early_replies("XTRIM")
    )


def test_a_field_gets_a_deadline_past_32_bits_of_seconds():
    def deadlines_ms(model):
        return model.value(0, b"k1").deadlines_ms.values() if model.value(0, b"k1") else ()

    for name in ("HEXPIRE", "HPEXPIREAT"):
        assert any(ms > 2**32 * 1000 for *_, m in early_replies(name) for ms in deadlines_ms(m))


@pytest.mark.parametrize("line", ["DELEX k1 IFEQ 01", "SISMEMBER k1 01", "HGET k1 01"])
def test_a_stored_integer_meets_a_text_that_only_looks_like_it(line):
    cases = [case for case in early_effects() if case.command == words(line)]
    assert any(b"1" in case.setup[0] for case in cases)


def test_a_count_of_one_meets_entries_to_claim():
    assert any(
        {b"CLAIM", b"COUNT", b">"} <= {*case.command} and len(plain(reply)[0][1]) == 1
        for case, reply, _ in early_replies("XREADGROUP")
        if isinstance(plain(reply), list)
    )


def test_a_counter_with_a_ttl_gains_a_digit():
    assert any(r == 100 and m.deadline_ms(0, b"k1") for _, r, m in early_replies("INCR"))


def test_ranges_meet_data_that_is_all_alike():
    for line, expected in (("BITPOS k1 0 0 -1", -1), ("ZCOUNT k1 1 1", MANY + 1)):
        replies = [(case.command, reply) for case, reply, _ in early_replies(line.split()[0])]
        assert (words(line), expected) in replies


def test_a_field_loses_the_first_of_two_deadlines():
    def persists_only_the_first(command):
        return command[0] == b"HPERSIST" and b"a" in command and b"b" not in command

    batches = expiry_batches(CommandSet(TARGET, ["hash"]))
    before = (case.lasting(100).before for batch in batches for case in batch)
    deadlines = [each[:-1] for each in before if persists_only_the_first(each[-1])]
    assert (words("HPEXPIRE k1 100 FIELDS 1 a"), words("HPEXPIRE k1 110 FIELDS 1 b")) in deadlines


def test_every_odd_value_is_in_each_story_of_a_copy():
    steps = [step for story in odd_data(Random(1), CommandSet(TARGET, GROUPS), 0) for step in story]
    for name in (b"SET", b"RPUSH", b"SADD", b"HSET", b"ZADD", b"XADD"):
        sent = {word for step in steps if step.command[0] == name for word in step.command}
        assert {b"", b"007", b"-9223372036854775808"} <= sent


def test_scripts_and_transactions_race_in_every_pairing():
    rounds = Rounds(CommandSet(TARGET, ["string", "transactions", "scripting"]), Random(1))
    drawn = filter(None, (rounds.draw(lambda _: True, 3) for _ in range(400)))
    pairs = {tuple(name_of(each[0].command) for each in r.burst[:2]) for r in drawn}
    assert {*product(("EVAL", "MULTI"), repeat=2)} <= pairs


def test_counts_are_as_large_as_32_bits_allow():
    commands = (case.command for case in early_effects())
    assert any(each[0] == b"HRANDFIELD" and b"2147483647" in each for each in commands)


def test_a_target_that_holds_data_gets_no_huge_count_and_no_write_across_shards(monkeypatch):
    monkeypatch.setattr(Target, "is_sharded", True)
    target = Target(TARGET.address, False, databases=[0], profile=PROFILE)
    cases = [case for each in Effects(CommandSet(target, ["set"])).likeliest() for case in each]
    assert not any({b"2147483647", b"4294967297"} & {*case.command} for case in cases)
    across = {c.syntax.name for c in cases if c.audience.setting is Setting.ACROSS_SHARDS}
    assert "SUNION" in across and across.isdisjoint({"SUNIONSTORE", "SMOVE"})


def test_scanned_data_doubles_shrinks_and_is_rewritten():
    during = [draw_changes(Random(seed), "SSCAN", 600).during for seed in range(20)]
    assert any(len(lines) == 3 and all(each[:4] == "SADD" for each in lines) for lines in during)
    assert any([each[:4] for each in lines[:3]] == ["SREM", "SADD", "SREM"] for lines in during)
    during = [draw_changes(Random(seed), "SCAN", 100).during for seed in range(20)]
    assert any("k1:m# 123456789012" in line for lines in during for line in lines)


def test_a_script_selects_only_a_database_that_is_ours():
    def call(database):
        return (b"EVAL", SELECTING_SCRIPT, b"1", b"k1", database)

    assert refusal(call(b"0"), TARGET) is None
    assert refusal(call(b"0"), Target(TARGET.address, False, databases=[0])) == NEEDS_DISPOSABLE
    assert refusal(call(b"3"), TARGET) == "may name only database 0"


def test_scripts_pass_many_arguments():
    assert any(c.command[0] == b"EVAL" and len(c.command) > MANY for c in early_effects())


def test_large_collections_are_copied_and_renamed():
    for name in ("list", "set", "hash", "scores"):
        assert [name_of(s.command) for s in large_story(name, 9, 9, 9)[1:3]] == ["COPY", "RENAME"]


def test_a_rule_for_a_command_follows_several_for_its_subcommands():
    def overrides_two(rules):
        names = [rule[1:] for rule in rules]
        return len({name for name in names if name.startswith(names[-1] + b"|")}) > 1

    draw = plain_draw(Random(1), TARGET, (), KEYS)
    assert any(overrides_two(overlapping_rules(draw)) for _ in range(50))


def test_tracking_is_switched_off_straight_after_client_caching():
    lines = [step.command[1:] for seed in range(4) for step in drawn(trackers.two_trackers, seed)]
    before = [lines[at - 1] for at, line in enumerate(lines) if line == (b"TRACKING", b"OFF")]
    assert any(line[:1] == (b"CACHING",) for line in before)


def test_keys_and_fields_are_left_to_expire_in_the_background():
    *steps, wait = drawn(listening.background_expiry, 1)
    deadlines = [step.command for step in steps if step.command[0] in (b"PEXPIRE", b"HPEXPIRE")]
    assert {command[1] for command in deadlines[-3:]} == set(KEYS[:3])
    assert wait.gap_ms > int(deadlines[-1][2]) + 100
    assert sum(name_of(step.command) == "CLIENT TRACKING" for step in steps) == 2


def test_a_rival_makes_the_missing_destination_once_the_command_has_begun():
    rounds = Rounds(CommandSet(TARGET, ["generic"]), Random(1))
    rounds_drawn = filter(None, (rounds.draw(lambda _: True, 3) for _ in range(100)))

    def races_to_make(round_):
        name, *keys = round_.burst[0][0].command
        is_made = any(s.command[1:2] == tuple(keys[1:]) for each in round_.burst for s in each)
        return name == b"RENAMENX" and is_made and {s.command[1] for s in round_.setup} == {keys[0]}

    round_ = next(filter(races_to_make, rounds_drawn))
    for seed in range(8):
        assert any_order(round_, Random(seed), first_leads=True)[0] == round_.burst[0]


@pytest.mark.parametrize(("ids", "is_open"), [("0 >", True), ("> 0", False), ("> >", False)])
def test_claim_is_not_judged_behind_a_read_of_history(ids, is_open):
    model = Model(0, PROFILE)
    for key in ("k1", "k2"):
        model.predict(0, words(f"XGROUP CREATE {key} g 0 MKSTREAM"), 0)
    read = words(f"XREADGROUP GROUP g c CLAIM 0 STREAMS k1 k2 {ids}")
    assert model.predict(0, read, 0).lost_track is is_open
