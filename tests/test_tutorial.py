"""Follows docs/tutorial.md, with the code and the commands that it shows."""

import re
import shlex
import sys
from pathlib import Path

import pytest

TUTORIAL = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()
SEEDED = "--redquake-seed=1", "--redquake-runs=10"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", TUTORIAL, re.MULTILINE | re.DOTALL)


def options_of(command):
    """Less its time, as a test goes by a count."""
    program, *options = shlex.split(command)
    assert program == "pytest"
    return [each for each in options if not each.startswith("--redquake-seconds=")]


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(pytester.path / "cache"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    lock, test, _ = blocks("python")
    pytester.makepyfile(joblock=lock, test_joblock=test)
    return pytester


def mend(project):
    lock, _, release = blocks("python")
    project.makepyfile(joblock=lock[: lock.index("    def release")] + release)


def test_the_lock_breaks_as_told_and_the_fix_holds(project):
    _, first, second, _ = blocks("sh")
    [shown] = blocks("text")
    [in_ci] = re.findall(r"run: (pytest.*)", *blocks("yaml"))

    broken = project.runpytest_subprocess(*options_of(first), *SEEDED)
    command = next(line for line in broken.outlines if line.strip().startswith("redquake replay"))
    replay = [sys.executable, "-m", *shlex.split(command), "--out", "replayed"]
    replayed = project.run(*replay)
    mend(project)
    mended = project.runpytest_subprocess(*options_of(second), *options_of(in_ci), *SEEDED)

    broken.assert_outcomes(failed=1)
    for told in (shown, broken.stdout.str()):
        assert int(re.search(r"two-holders in (\d+) steps", told)[1]) <= 6
        assert re.search(r"lease runs out.*takes the lock.*it sends DEL", told, re.DOTALL)
    assert replayed.ret == 1
    mended.assert_outcomes(passed=1)
    assert (project.path / "redquake-report" / "index.html").is_file()


@pytest.mark.slow
def test_the_fix_holds_on_real_redis(project, need):
    need("redis-server")
    mend(project)
    on_real_redis = options_of(blocks("sh")[-1])

    ran = project.runpytest_subprocess(*on_real_redis, "--redquake-seed=1", "--redquake-runs=4")

    ran.assert_outcomes(passed=1)
    assert '"target": "Redis' in (project.path / "redquake-report" / "results.json").read_text()
