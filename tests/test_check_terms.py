"""The terms of a model's promise, from the command line."""

import json

import pytest

from redquake_core.history import encode_history
from testkit.promise_histories import SUBJECTS, history

OPERATIONS = 3000


@pytest.mark.parametrize(
    ("model", "anomaly"), [("delivery", "lost"), ("stock", "unaccounted"), ("rate", "over-limit")]
)
def test_a_promise_that_is_kept_and_one_that_is_not(in_process, tmp_path, model, anomaly):
    files = [tmp_path / "kept.jsonl", tmp_path / "broken.jsonl"]
    for flawed, file in enumerate(files):
        file.write_bytes(encode_history(history(model, OPERATIONS, flawed)))
    terms = SUBJECTS[model].terms(OPERATIONS).split()
    done = in_process("check", *files, "--model", model, *terms, "--json")
    kept, broken = json.loads(done.stdout)["results"]
    assert (done.returncode, kept["verdict"], kept["reason"]) == (1, "valid", None)
    assert [finding["anomaly"] for finding in broken["findings"]] == [anomaly]
    assert broken["options"][0] == terms[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model rate --burst 3", "rate needs a rate (--rate)"),
        ("--model set --ordered", "set takes no ordered"),
    ],
)
def test_terms_must_suit_the_model(in_process, options, message):
    done = in_process("check", "history.jsonl", *options.split())
    assert done.returncode == 2
    assert message in done.stderr


def test_the_time_unit_is_asked_for_and_then_repeated(in_process, tmp_path):
    rows = [("invoke", 0), ("ok", 1), ("invoke", 60_000), ("ok", 60_001)]
    events = [{"process": 0, "type": kind, "f": "request", "time": ms} for kind, ms in rows]
    (tmp_path / "history").write_text(json.dumps(events))
    command = ["check", tmp_path / "history", "--model=rate", "--burst=1", "--rate=1", "--json"]
    refused = in_process(*command)
    assert (refused.returncode, "--time-unit" in refused.stdout + refused.stderr) == (2, True)
    (result,) = json.loads(in_process(*command, "--time-unit=ms").stdout)["results"]
    assert (result["verdict"], result["options"][-2:]) == ("valid", ["--time-unit", "ms"])


def test_a_bank_may_allow_negative_balances(in_process, tmp_path):
    read = {"process": 0, "f": "read", "value": [-1, 11]}
    (tmp_path / "history").write_text(json.dumps([read | {"type": t} for t in ("invoke", "ok")]))
    command = ["check", tmp_path / "history", "--model=bank", "--initial=10"]
    assert [in_process(*command, *more).returncode for more in ([], ["--negative-balances"])] == [
        1,
        0,
    ]
