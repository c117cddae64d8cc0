import json

import pytest
import typer

from redquake.cli.publish import publish
from redquake_core.chaos import ChaosResult
from redquake_core.verdict import Outcome


def outcome(verdict, name="a", **fields):
    return Outcome(ChaosResult(name=name, verdict=verdict, operations=1, **fields))


def exit_code_of(outcomes, out=None, as_json=False):
    with pytest.raises(typer.Exit) as exit:
        publish(outcomes, out, as_json)
    return exit.value.exit_code


def test_the_worst_result_decides_the_exit_code():
    mildest_first = [
        outcome("valid"),
        outcome("unknown"),
        outcome("invalid"),
        outcome("unknown", error="gone"),
    ]
    assert [exit_code_of(mildest_first[:count]) for count in range(5)] == [3, 0, 3, 1, 2]


def test_json_is_alone_on_stdout_and_an_error_is_indented_with_no_password(tmp_path, capsys):
    url = "redis://:hunter2@example.invalid"
    failed = outcome("unknown", name=url, error=f"{url} is\nunreachable \udcff")
    assert exit_code_of([failed], tmp_path, as_json=True) == 2
    stdout, stderr = capsys.readouterr()
    assert stdout == (tmp_path / "results.json").read_text()
    assert stderr.splitlines()[1:] == [r"    unreachable \udcff"]
    assert "hunter2" not in stderr + "".join(path.read_text() for path in tmp_path.iterdir())


def test_results_are_printed_even_if_the_folder_was_taken_meanwhile(tmp_path, capsys):
    (tmp_path / "index.html").write_text("mine")
    assert exit_code_of([outcome("valid")], tmp_path, as_json=True) == 2
    stdout, stderr = capsys.readouterr()
    assert json.loads(stdout)["results"][0]["verdict"] == "valid"
    assert "index.html was not written by redquake" in stderr


def test_the_folder_is_checked_before_a_long_run(redquake, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    run = redquake("chaos", "lock-token", "--seconds", 3600, "--out", ".")
    assert (run.returncode, (tmp_path / "index.html").read_text()) == (2, "mine")
