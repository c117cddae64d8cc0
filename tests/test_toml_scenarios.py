"""Scenarios in a TOML file."""

import json
import shutil
from pathlib import Path

import pytest

from redquake_chaos.scenarios.user.sources import scenarios_in
from redquake_core.errors import UsageError

STORED = Path(__file__).parent / "stored" / "format-1" / "scenarios.toml"
HEAD = "format = 1\n[scenario.s]\n"
LOCK = HEAD + 'claim = "lock"\nprogram = "x"\n'


@pytest.mark.parametrize(("mark", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_the_stored_file_opens_whole(tmp_path, mark, ending):
    text = mark + STORED.read_text().replace("\n", ending)
    (path := tmp_path / "s.toml").write_bytes(text.encode())
    lock, jobs, broker, register = scenarios_in(path).values()
    assert (lock.lease_ms, lock.clients, lock.faults) == (200, 2, ())
    assert lock.workload.code.factory.answers == ("extend",)
    assert lock.workload.code.factory.folder == tmp_path
    assert (jobs.workers.count, jobs.workload.promise) == (3, "exactly-once")
    assert jobs.expects("lost")
    assert jobs.system.running("sentinel")
    assert broker.workload.operations[:2] == ("send after 1s", "send after 2500ms")
    assert str(tmp_path / "broker") in broker.system.nodes[0].settings["command"]
    assert (register.workload.inputs, register.opening) == ({"write": [1, 2]}, ("setup",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must begin with `format = 1`"),
        ("format = 2", "format 2 is unknown"),
        ("format = true", "format True is unknown"),
        ("format = 1", r"needs a heading"),
        ('format = 1\n[scenario]\nclaim = "lock"', r"needs a heading"),
        ('format = 1\nclaim = "lock"', "'claim' is not under a heading"),
        ("format = 1\n[scenario", "not valid TOML"),
        (HEAD + 'claim = "mutex"', "one of lock, .*not 'mutex'"),
        (LOCK, "needs lease_s"),
        (LOCK + "lease = 1", "no key 'lease'.*lease_s"),
        (LOCK + 'lease_s = "1"', "lease_s: Expected `float`, got `str`"),
        (LOCK + "lease_s = nan", "lease_s must be from"),
        (LOCK + 'lease_s = 1\nstays_held = "no"', "stays_held: Expected `bool`"),
        (LOCK + 'lease_s = 1\nanswers = ["renew"]', "answers may list"),
        (LOCK + 'lease_s = 1\nfaults = ["flood"]', "no fault 'flood'"),
        (LOCK + 'lease_s = 1\nsystem = { run = "x" }', "unknown field `run`"),
        pytest.param("#" * 2**21, "at most 1 MiB", id="large"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (path := tmp_path / "s.toml").write_text(text)
    with pytest.raises(UsageError, match=rf"s\.toml: .*{message}"):
        scenarios_in(path)


@pytest.mark.slow
def test_from_a_file_to_a_replay(redquake, tmp_path):
    shutil.copy(STORED, tmp_path)
    name = "scenarios.toml::open-door"
    assert "use --on local" in redquake("chaos", name, "--on", "sim").stderr
    steps = [{"step": "operation", "client": each, "do": "acquire"} for each in (0, 1)]
    story = {"format": 2, "kind": "chaos", "scenario": name, "seed": 1, "steps": steps}
    (tmp_path / "story.json").write_text(json.dumps(story))
    untrusted = redquake("replay", "story.json")
    assert (untrusted.returncode, "add --code" in untrusted.stderr) == (2, True)

    alone = STORED.read_text().replace("clients = 2", "clients = 1")  # with nothing to shrink
    (tmp_path / STORED.name).write_text(alone)
    [result] = json.loads(redquake("chaos", name, "--runs", 1, "--json").stdout)["results"]
    assert (result["world"], result["verdict"]) == ("local", "unknown")

    (tmp_path / STORED.name).write_text(STORED.read_text().replace("= 0.2", "= 1"))
    replayed = redquake("replay", "story.json")
    assert (replayed.returncode, "two-holders" in replayed.stdout) == (1, True)


def test_a_programs_last_output_is_shown_line_by_line(redquake, tmp_path):
    command = json.dumps(["sh", "-c", r"printf 'one\n\033two\n' >&2"])
    (tmp_path / "s.toml").write_text(LOCK.replace('"x"', command) + 'lease_s = 1\nsystem = "none"')
    _, *output = redquake("chaos", "s.toml", "--runs", 1).stderr.splitlines()
    assert [line.partition("] ")[2] for line in output] == ["one", r"\x1btwo"]
