"""Files that a release wrote keep their meaning in every later one."""

import json
import sys
from pathlib import Path

import msgspec
import pytest

from conformance.tests.conftest import PLANTED_SERVER
from redquake_checkers.locks import check_locks
from redquake_core.history import Event
from redquake_core.results import Results

STORED = Path(__file__).parent / "stored" / "format-1"


def only_result(done):
    (result,) = json.loads(done.stdout)["results"]
    return result


def test_a_chaos_story_breaks_its_lock(in_process):
    result = only_result(in_process("replay", STORED / "chaos-story.json", "--json"))
    assert [finding["anomaly"] for finding in result["findings"]] == ["two-holders"]


def test_a_history_shows_its_two_holders():
    events = msgspec.json.Decoder(Event).decode_lines((STORED / "history.jsonl").read_bytes())
    assert [finding.anomaly for finding in check_locks(events).findings] == ["two-holders"]


def only_fields_of(stored, opened):
    """Later releases may add fields, at any depth."""
    if isinstance(stored, dict):
        return {name: only_fields_of(value, opened[name]) for name, value in stored.items()}
    if isinstance(stored, list):
        return [only_fields_of(*pair) for pair in zip(stored, opened, strict=True)]
    return opened


def test_results_open_whole():
    stored = json.loads((STORED / "results.json").read_bytes())
    opened = json.loads(msgspec.json.encode(msgspec.convert(stored, Results)))
    assert only_fields_of(stored, opened) == stored


@pytest.mark.parametrize("known", [STORED / "known.toml", STORED.parent / "format-2/known.toml"])
@pytest.mark.usefixtures("without_probing")
def test_a_conformance_story_and_its_known_difference_name_one_bug(in_process, start, known):
    port = start(sys.executable, PLANTED_SERVER, "COPY:shares", "--port", "{port}")
    url = f"redis://127.0.0.1:{port}"
    replayed = only_result(
        in_process("replay", STORED / "conformance-story.json", "--target", url, "--json")
    )
    options = ("--only", "list,sequences", "--runs", 2, "--seed", 1, "--json")
    searched = only_result(in_process("conform", url, "--known", known, *options))
    assert searched["findings"] == []
    assert [each["cause"] for each in searched["known"]] == [replayed["findings"][0]["cause"]]
