"""The first task of a page of the manual runs as it is shown."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def first_command(page):
    """Its arguments, and the lines below it."""
    command, *shown = block(page, "console").splitlines()
    return shlex.split(command.removeprefix("$ redquake ")), shown


def test_the_history_is_judged_as_shown(in_process, tmp_path):
    (tmp_path / "history.jsonl").write_text(block("histories.md", "jsonl"))
    words, shown = first_command("histories.md")
    done = in_process(*words)
    assert done.returncode == 1
    assert done.stdout.splitlines()[: len(shown)] == shown


@pytest.mark.parametrize("page", ["chaos.md", "catalogue.md"])
def test_the_lock_breaks(in_process, page):
    words, _ = first_command(page)
    done = in_process(*words, "--jobs", 1)
    assert done.returncode == 0
    assert f"EXPECTED {words[1]}: breaks with two-holders" in done.stdout


@pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")
def test_the_story_breaks_real_redis(in_process, tmp_path):
    (tmp_path / "story.json").write_text(block("chaos.md", "json"))
    words, _ = first_command("real-worlds.md")
    assert "breaks with two-holders" in in_process(*words).stdout


def test_the_server_starts_as_shown(serve, tmp_path):
    (_, _, port, *options), [shown] = first_command("bundled-systems.md")
    server = serve(*options, cwd=tmp_path)
    assert server.last_line.strip() == shown.replace(port, str(server.port))


def test_the_lock_client_gets_the_first_token(serve, capsys):
    port = serve("locks").nodes["node-1"][0]
    exec(block("bundled-systems.md", "python").replace("7000", str(port)), {})
    assert capsys.readouterr().out == "1\n"


def test_redis_conforms(in_process, need):
    need("redis-server")
    _, *words = shlex.split(block("conformance.md", "sh").splitlines()[-1])
    assert in_process(*words, "--seed", 1, "--runs", 3).returncode == 0


def test_a_group_is_compared_from_pytest(pytester):
    pytester.makepyfile(block("conformance.md", "python"))
    ran = pytester.runpytest_subprocess("-k", "hash", "--redquake-seed=1", "--redquake-runs=2")
    ran.assert_outcomes(passed=1)


def test_redis_has_the_bug_that_the_readme_shows(need, start_redis):
    shown = block("../README.md", "text")
    cli = [need("redis-cli"), "--no-raw", "-p", str(start_redis(program="redis-server-8.6"))]
    commands = re.findall(r"^> (.*)", shown, re.MULTILINE)
    replies = [subprocess.check_output(cli + each.split(), text=True) for each in commands]
    assert "".join(map("> {}\n{}".format, commands, replies)) == shown
