import json


def test_run_tests_every_bundled_system_breaks_locks_and_writes_a_report(redquake, tmp_path):
    done = redquake("run", "--seed", 1, "--json")
    assert done.returncode == 0, done.stdout
    report = tmp_path / "redquake-report"
    assert json.loads(done.stdout) == json.loads((report / "results.json").read_text())

    results = {result["name"]: result for result in json.loads(done.stdout)["results"]}
    for system in ("server", "proxy", "cluster"):
        assert results[f"bundled {system}"]["kind"] == "conformance"
    assert results["bundled cluster"]["primaries"] == 3
    for scenario in ("txn-proxy", "reshard-cluster", "lock-service"):
        assert results[scenario]["verdict"] == "valid"
    (finding,) = results["lock-plain-delete"]["findings"]
    assert (report / finding["story"]).exists()
    assert finding["timeline"]["moments"][0]["sentence"] in (report / "index.html").read_text()
