"""What a target lacks, denies, or was never sent, and when that fails a run."""

import math

import pytest
import redis

from redquake_conformance.conform import Plan, conform
from redquake_conformance.replay import replay
from redquake_conformance.setup import probing
from redquake_conformance.setup.opening import TargetSpec
from redquake_conformance.target.listing import from_docs, from_table
from redquake_conformance.triage.known import KnownSupport, add_known, read_known
from redquake_core.conformance import ConformanceStory
from redquake_reports.kinds.conformance import lines


@pytest.fixture
def path(tmp_path):
    return tmp_path / "known.toml"


@pytest.fixture
def without(start_redis):
    def start_without(*names):
        port = start_redis(*(word for name in names for word in ("--rename-command", name, "")))
        return f"redis://127.0.0.1:{port}"

    return start_without


def run(url, path=None, groups=("list",), checks=("sequences",)):
    known = read_known(path) if path else ()
    plan = Plan(1, math.inf, 2, groups=groups, known=known, checks=checks)
    with pytest.MonkeyPatch.context() as patch:  # probing every group takes most of the time
        patch.setattr(probing, "SYNTAXES", [s for s in probing.SYNTAXES if s.entry.group in groups])
        return conform(TargetSpec(url), plan).result


def write(path, result):
    support = KnownSupport(unsupported=[*result.unsupported, *result.denied], probed=result.probed)
    return add_known(path, result.findings, support)


def test_a_command_that_has_gone_is_a_finding_until_it_is_written(without, path):
    before, after = without("LPOS"), without("LSET")
    assert write(path, run(before, checks=[])) == 1
    assert run(before, path).exit_code == 0

    result = run(after, path)
    (finding,) = result.findings
    assert (finding.title, result.fixed) == (
        "LSET is no longer supported",
        ["LPOS: is unsupported"],
    )
    story = ConformanceStory(title="", seed=1, steps=finding.steps)
    assert replay(story, TargetSpec(after)).result.exit_code == 1

    assert write(path, result) == 1
    again = run(after, path)
    assert (again.exit_code, write(path, again)) == (0, 0)


def test_an_option_that_has_gone_is_a_finding(planted, path):
    add_known(path, [], KnownSupport(probed=["SET", "SET NX"]))
    result = run(planted("SET:no-nx"), path, groups=["string"])
    assert [each.cause for each in result.findings] == ["SET NX: is no longer supported"]


def test_what_was_never_probed_has_not_gone(without, path):
    add_known(path, [], KnownSupport(probed=["LPOP"]))
    assert run(without("LSET"), path).exit_code == 0


def test_what_an_older_version_lacks_is_no_pass(without, path):
    add_known(path, [], KnownSupport(probed=["HEXPIRE"]))
    result = run(without(), path, groups=["hash"])
    assert (result.verdict, "it had HEXPIRE" in result.reason) == ("unknown", True)


def test_lacking_a_core_command_is_no_pass_until_it_is_written(without, path):
    url = without("LPOP")
    result = run(url)
    assert (result.verdict, "core commands LPOP;" in result.reason) == ("unknown", True)
    write(path, result)
    assert run(url, path).exit_code == 0


def test_a_command_that_is_listed_and_unknown_is_a_finding(planted, path):
    url = planted("LRANGE:absent")
    result = run(url)
    assert [each.title for each in result.findings] == [
        "LRANGE is unknown to the server, whose COMMAND table lists it"
    ]
    write(path, result)
    assert run(url, path).exit_code == 0


def test_denied_is_not_unsupported(without, path):
    url = without()
    write(path, run(url, checks=[]))
    with redis.from_url(url) as client:
        client.execute_command("ACL", "SETUSER", "default", "-lset")
    result = run(url)
    assert (result.verdict, result.denied, result.unsupported) == ("valid", ["LSET"], [])
    assert [each.status for each in result.commands if each.name == "LSET"] == ["denied"]
    assert run(url, path).reason == "this user is now denied LSET"


def test_what_was_not_compared_is_named(without):
    result = run(without(), groups=["generic", "server"])
    assert {"MIGRATE", "CONFIG GET", "KEYS"} <= set(result.untested) - set(result.unreached)
    assert "LPOP" not in result.untested  # it was not asked for
    unsent = {each.name for each in result.commands if not each.sent}
    assert unsent <= set(result.untested)
    assert not {each.name for each in result.commands if each.sent} & set(result.untested)
    assert "MIGRATE" in " ".join(line.text for line in lines(result, None))


def test_a_short_search_names_the_options_that_it_never_reached(without):
    result = run(without(), groups=["sorted-set"])
    sent = {each.name for each in result.commands if each.sent}
    assert any(name.rpartition(" ")[0] in sent for name in result.unreached)
    assert set(result.unreached) <= set(result.untested)


@pytest.mark.parametrize(
    "reply", [None, b"OK", [1, 2], [b"get"], [[]], [b"\x1b", []], [[b"\xff", 1]]]
)
def test_a_misshapen_listing_lists_nothing(reply):
    assert from_docs(reply) == from_table(reply) == {}
