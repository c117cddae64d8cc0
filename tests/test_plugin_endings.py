"""However pytest ends, the report does not pass for tests that gave no result."""

import json
import pkgutil

import pytest

from redquake_core.verdict import Outcome
from redquake_reports.folder import write_folder
from reports.tests.records import scenario

PASSES = "import pytest, redquake\ndef test_a(): redquake.verify('lock-token', seed=1, runs=3)\n"
SEARCH = "redquake.verify('lock-token')"


@pytest.fixture
def folder(pytester):
    """It holds a green report."""
    for name in ("plugin.running", "verifying", "conforming"):  # or pytester forgets them
        pkgutil.resolve_name(f"redquake.{name}")
    write_folder([Outcome(scenario())], pytester.path / "redquake-report")
    return pytester.path / "redquake-report"


def verdicts(folder):
    results = json.loads((folder / "results.json").read_text())["results"]
    return {each["name"].rpartition("::")[2]: each["verdict"] for each in results}


@pytest.mark.parametrize(
    ("rest", "unknown"),
    [
        (f"def test_b(): raise KeyboardInterrupt\ndef test_c(): {SEARCH}", "test_c"),
        (f"def test_b(): pytest.exit('', 0)\ndef test_c(): {SEARCH}", "test_c"),
        (f"def test_b(absent_fixture): {SEARCH}", "test_b"),
        ("def test_b(): redquake.verify('no-such-scenario')", "test_b"),
        ("def helper(): redquake.conform('redis://')\ndef test_b(): helper()", "test_b"),
        (
            f"def helper(): {SEARCH}\ndef test_b(): pytest.exit('')\ndef test_c(): helper()",
            "pytest",
        ),
    ],
)
def test_a_test_with_no_result_is_listed_as_unknown(pytester, folder, rest, unknown):
    pytester.makepyfile(PASSES + rest)
    pytester.inline_run(no_reraise_ctrlc=True)
    assert verdicts(folder) == {"lock-token": "valid", unknown: "unknown"}
    assert verdicts(folder / "earlier/0001") == {"a-lock": "valid"}


def test_so_is_a_file_that_cannot_be_collected(pytester, folder):
    pytester.makepyfile(test_broken=f"import absent\n{PASSES}")
    assert pytester.runpytest_inprocess().ret == 2
    assert verdicts(folder) == {"test_broken.py": "unknown"}


@pytest.mark.parametrize(
    "words",
    ["--redquake-seed=x", "--redquake-out redquake-report --nope", "--redquake-runs=1 no.py"],
)
def test_a_refused_run_leaves_no_green_report(pytester, folder, words):
    assert pytester.runpytest_inprocess(*words.split()).ret == 4
    assert [each.name for each in folder.iterdir()] == ["earlier"]


def test_the_last_report_is_gone_before_the_first_test_could_be_killed(pytester, folder):
    first = "import os\ndef test_0(): assert not os.path.exists('redquake-report/junit.xml')\n"
    pytester.makepyfile(first + PASSES)
    pytester.runpytest_inprocess().assert_outcomes(passed=2)


@pytest.mark.parametrize("words", ["--collect-only", "--nope", "-k test_other", "--help"])
def test_a_run_that_searches_nothing_leaves_the_report(pytester, folder, words):
    pytester.makepyfile(PASSES + "def test_other(): assert False")
    pytester.runpytest_inprocess(*words.split())
    assert verdicts(folder) == {"a-lock": "valid"}
