import json

import pytest

from redquake.cli import app, run
from redquake_chaos.scenarios.catalogue import scenario_named


def test_its_scenarios_are_listed_as_the_catalogue_has_them():
    assert all(scenario_named(name).breaks for name in run.BREAKING)
    assert not any(scenario_named(name).breaks for name in run.HOLDING)


@pytest.mark.slow
def test_run_tests_every_bundled_system_breaks_a_lock_and_writes_a_report(
    monkeypatch, capfd, tmp_path
):
    monkeypatch.setattr(run, "BREAKING", ["lock-plain-delete"])  # the others need more stories
    words = ["run", "--seed", "1", "--runs", "6", "--jobs", "1", "--json", "--out", str(tmp_path)]
    exit_code = app(words, standalone_mode=False)
    printed = json.loads(capfd.readouterr().out)
    assert exit_code == 0, printed
    assert printed == json.loads((tmp_path / "results.json").read_text())

    results = {result["name"]: result for result in printed["results"]}
    for system in ("server", "proxy", "cluster"):
        assert results[f"bundled {system}"]["kind"] == "conformance"
    assert results["bundled cluster"]["primaries"] == 3
    for scenario in run.HOLDING:
        assert results[scenario]["verdict"] == "valid"
    (finding,) = results["lock-plain-delete"]["findings"]
    assert (tmp_path / finding["story"]).exists()
    assert finding["timeline"]["moments"][0]["sentence"] in (tmp_path / "index.html").read_text()
