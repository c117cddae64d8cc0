"""Follows the README and the pages on users' own code, with the code that they show."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.user.sources import scenario_at
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import ClientCrash, Operation, Trigger
from redquake_worlds.sim.world import SIM
from testkit.frameworks import skip_without

ROOT = Path(__file__).parents[1]
SEEDED = "--redquake-seed=1", "--redquake-runs=10"


def blocks(language, page="docs/your-code.md"):
    text = (ROOT / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def options_of(command):
    """Less its time, as a test goes by a count."""
    program, *options = shlex.split(command)
    assert program == "pytest"
    return [each for each in options if not each.startswith("--redquake-seconds=")]


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(pytester.path / "cache"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return pytester


def mend(project):
    test, release, _ = blocks("python")
    project.makepyfile(test_joblock=re.sub(r"    def release.*\n.*\n", release, test))


def test_the_lock_breaks_as_told_and_the_fix_holds(project):
    [shown] = blocks("text")
    [in_ci] = re.findall(r"run: (pytest.*)", *blocks("yaml"))
    project.makepyfile(test_joblock=blocks("python")[0])

    broken = project.runpytest_subprocess(*SEEDED)
    command = next(line for line in broken.outlines if line.strip().startswith("redquake replay"))
    replayed = project.run(sys.executable, "-m", *shlex.split(command), "--out", "replayed")
    mend(project)
    project.makepyfile(test_lock=blocks("python", "README.md")[0])
    mended = project.runpytest_subprocess(*options_of(in_ci), *SEEDED)

    broken.assert_outcomes(failed=1)
    for told in (shown, broken.stdout.str()):
        assert int(re.search(r"two-holders in (\d+) steps", told)[1]) <= 6
        assert re.search(r"lease runs out.*takes the lock.*it sends DEL", told, re.DOTALL)
    assert replayed.ret == 1
    mended.assert_outcomes(passed=2)
    assert (project.path / "redquake-report" / "index.html").is_file()


@pytest.mark.slow
def test_the_fix_holds_on_real_redis(project, need):
    need("redis-server")
    mend(project)
    on_real_redis = options_of(*blocks("sh"))

    ran = project.runpytest_subprocess(*on_real_redis, "--redquake-seed=1", "--redquake-runs=4")

    ran.assert_outcomes(passed=1)
    assert '"target": "Redis' in (project.path / "redquake-report" / "results.json").read_text()


def run_steps(folder, source, name, *steps):
    (folder / "shown.py").write_text(source)
    story = ChaosStory(scenario=name, seed=1, settings=Settings(clients=1), steps=steps)
    return Setup(scenario_at(f"{folder}/shown.py::{name}"), SIM).run(story).judgement.verdict


@pytest.mark.parametrize(("command", "verdict"), [("LREM", "invalid"), ("LINDEX", "valid")])
def test_an_order_is_charged_twice_by_a_crash_before_lrem(tmp_path, command, verdict):
    order, work = (Operation(client=0, do=name) for name in ("order", "work"))
    crash = ClientCrash(host="client-0", trigger=Trigger(when="before", command=command))
    assert run_steps(tmp_path, blocks("python")[-1], "orders", order, crash, work) == verdict


def test_the_celery_worker_does_a_job(tmp_path):
    skip_without("celery")
    [source] = blocks("python", "docs/frameworks.md")
    assert run_steps(tmp_path, source, "jobs", Operation(client=0, do="enqueue")) == "valid"


@pytest.mark.slow
def test_the_lock_in_node_breaks(need, redquake, tmp_path):
    need("node")
    modules, page = ROOT / "examples/node/node_modules", "docs/any-language.md"
    if not (modules / "ioredis").exists():
        pytest.skip("run npm install in examples/node")
    (tmp_path / "node_modules").symlink_to(modules)
    (tmp_path / "lock.mjs").write_text(*blocks("js", page))
    (tmp_path / "lock.toml").write_text(blocks("toml", page)[0])
    assert "breaks with two-holders" in redquake("chaos", "lock.toml", "--seed", 1).stdout


@pytest.mark.slow
def test_celery_loses_a_task_as_the_readme_shows(redquake):
    skip_without("celery")
    command, *shown = blocks("console", "README.md")[0].splitlines()
    words = shlex.split(command.removeprefix("$ redquake "))
    done = redquake(*(ROOT / word if "/" in word else word for word in words))
    told = re.sub(r"At [\d.]+ s", "At", done.stdout)
    assert "breaks with lost" in told
    assert [line for line in shown[1:] if re.sub(r"At [\d.]+ s", "At", line) not in told] == []
