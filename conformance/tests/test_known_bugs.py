"""A known difference accepts its own bug on any seed, and no other bug of its command."""

import math
import shlex
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from conformance.tests.stories import story
from redquake_conformance.conform import Plan, conform
from redquake_conformance.setup.opening import TargetSpec
from redquake_conformance.story.steps import to_records
from redquake_conformance.triage.known import add_known, read_known
from testkit.processes import free_ports, serving

ROOT = Path(__file__).parents[2]
SERVER = sys.executable, "-m", "conformance.tests.similar_bugs"
OLD = "STRLEN:missing-is-1-less"
FORMAT_1 = 'format = 1  # ours\n\n[[difference]]\ncause = "STRLEN: gives a wrong reply"\n'
STEPS = 'steps = [{ client = 0, command = ["STRLEN", "k1"] }]\n'
SIGHTINGS = ["STRLEN k1", "SET k1 abc; STRLEN k1", f"SET k1 {'a' * 50}; STRLEN k1"]

pytestmark = pytest.mark.usefixtures("without_probing")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "known.toml"


@pytest.fixture(scope="module")
def serve():
    """serve(*bugs) gives a port. A run leaves no key, so the tests share their servers."""
    with ExitStack() as running:

        @cache
        def port_of(*bugs):
            command = [*SERVER, *bugs, "--port", "{port}"]
            return running.enter_context(serving(command, *free_ports(1), ROOT))

        yield port_of


def run(port, path=None, stories=SIGHTINGS, seed=1, runs=1, group="string", checks=("sequences",)):
    first = [to_records(story(text)) for text in stories]
    known = read_known(path) if path else ()
    plan = Plan(seed, math.inf, runs, [group], known=known, first=first, checks=checks)
    return conform(TargetSpec(f"redis://127.0.0.1:{port}"), plan).result


def shown(port, path=None, **plan):
    """The findings of the stories alone, with no search after them."""
    return run(port, path, checks=[], **plan).findings


def test_a_difference_left_unshrunk_beside_a_known_one_is_no_pass(serve, path, monkeypatch):
    old = serve(OLD)
    add_known(path, shown(old))
    monkeypatch.setattr("redquake_conformance.triage.investigation.SHRINK_SECONDS", -1)
    result = run(old, path, stories=[f"STRLEN {'k' * 50}"])
    assert (result.verdict, "told apart" in result.reason) == ("unknown", True)


def test_a_known_bug_hides_no_other_of_its_command(serve, path):
    old = serve(OLD)
    add_known(path, shown(old))
    assert run(old, path, seed=2).exit_code == 0

    instead = run(serve("STRLEN:one-more"), path)
    assert [each.script[-1] for each in instead.findings] == ["STRLEN k1"]
    assert instead.fixed == ["STRLEN: gives a wrong reply"]

    both = run(serve(OLD, "STRLEN:one-less"), path)
    assert [len(each.steps) for each in (*both.known, *both.findings)] == [1, 2]


def test_another_answer_to_the_known_story_is_new_until_it_is_written(serve, path):
    add_known(path, shown(serve(OLD)))
    changed = serve("STRLEN:missing-is-2-less")
    (finding,) = shown(changed, path)
    assert finding.actual == "(integer) -2"
    assert add_known(path, [finding]) == 1
    assert run(changed, path).exit_code == 0


@pytest.mark.parametrize("steps", [STEPS, ""])
def test_a_format_1_entry_accepts_one_bug_and_is_upgraded(serve, path, steps):
    path.write_text(FORMAT_1 + steps)
    assert run(serve(OLD), path).exit_code == 0
    both = serve(OLD, "STRLEN:wrong-past-44")
    result = run(both, path)
    assert "(integer) 44" in [each.actual for each in result.findings]

    add_known(path, [*result.findings, *result.known])
    assert path.read_text().startswith(FORMAT_1.replace("= 1", "= 3") + steps)
    again = run(both, path)
    assert (again.exit_code, add_known(path, again.known)) == (0, 0)


def test_two_bugs_of_one_command_are_two_findings_and_one_is_one(serve):
    assert len(run(serve(OLD, "STRLEN:one-more")).findings) == 2
    assert len(run(serve(OLD, "STRLEN:one-less")).findings) == 1  # always one less


def test_a_wrong_answer_may_vary_with_the_data(serve, path):
    port = serve("STRLEN:doubled", "GETRANGE:reversed")
    assert add_known(path, shown(port, stories=[*SIGHTINGS, "SET k1 ab; GETRANGE k1 0 1"]))
    result = run(port, path, seed=2, runs=5)
    assert (result.exit_code, len(result.known)) == (0, 2)


def test_a_known_family_does_not_take_in_another_command(serve, path):
    commands = ["STRLEN k1", "APPEND k1 a", "GETRANGE k1 0 1", "GETDEL k1", "GETEX k1"]
    stories = [f"RPUSH k1 a; {command}" for command in commands]
    bugs = [f"{command.split()[0]}:any-type" for command in commands]
    four = serve(*bugs[:4])
    add_known(path, shown(four, stories=stories))
    assert [each.cause for each in read_known(path)] == ["*: lacks the WRONGTYPE error"]
    assert run(four, path, stories).exit_code == 0
    (finding,) = run(serve(*bugs), path, stories).findings
    assert finding.cause == "GETEX: lacks the WRONGTYPE error"


@pytest.mark.parametrize(
    ("bug", "group", "written", "later"),
    [
        (
            "LINDEX:first-from-the-end",
            "list",
            "RPUSH k1 a; LINDEX k1 -1",
            f"RPUSH k1 {' '.join(map(str, range(60)))}; LINDEX k1 -60",
        ),
        ("BF.MADD:last-item-lost", "bloom", "BF.MADD k1 a b c", "BF.ADD k1 a; BF.MADD k1 a b c"),
        (
            "GEOSEARCHSTORE:ignores-storedist",
            "geo",
            "GEOADD k1 1 1 a; GEOSEARCHSTORE k2 k1 FROMLONLAT 1 1 BYRADIUS 9 M STOREDIST",
            "GEOADD k1 1 1 a; GEOSEARCHSTORE k2 k1 FROMMEMBER a BYBOX 9 9 M STOREDIST",
        ),
    ],
    ids=["long data", "present keys", "other options"],
)
def test_a_known_bug_is_known_by_another_route(serve, path, bug, group, written, later):
    port = serve(bug)
    assert add_known(path, shown(port, stories=[written], group=group)) == 1
    assert run(port, path, [later], group=group).findings == []


@pytest.mark.slow
def test_a_known_crash_hides_no_other_of_its_command(path, monkeypatch):
    monkeypatch.chdir(ROOT)

    def crashing(*bugs, known=()):
        command = [*SERVER, *bugs]
        first = [to_records(story(text)) for text in SIGHTINGS[:2]]
        plan = Plan(1, math.inf, 1, ["bloom"], known=known, first=first, checks=["sequences"])
        return conform(TargetSpec(start=shlex.join([*command, "--port", "{port}"])), plan).result

    add_known(path, crashing("STRLEN:crashes-if-missing").findings)
    both = crashing(
        "STRLEN:crashes-if-missing", "STRLEN:crashes-if-present", known=read_known(path)
    )
    assert [each.script[-1] for each in both.findings] == ["STRLEN k1"]
    assert [each.keys for each in (*both.known, *both.findings)] == [["missing"], ["present"]]
