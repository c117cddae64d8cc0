"""Histories from Porcupine, Knossos, Elle and elle-cli have their authors' verdicts."""

import csv
import json
import subprocess
import sys

import pytest

from checkers.tests.notation import anomalies
from redquake_checkers.checking import check
from redquake_checkers.linearizability import decide, excerpt
from redquake_checkers.linearizability.search import Search


@pytest.mark.parametrize("folder", ["etcd", "kv", "knossos", "elle", "jepsen"])
def test_every_row_has_its_verdict(shared, folder):
    public = shared / "histories" / "public"
    with (public / "expected.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert {row["file"].split("/")[0] for row in rows} == {
        "etcd",
        "kv",
        "knossos",
        "elle",
        "jepsen",
    }
    for row in rows:
        if row["file"].startswith(f"{folder}/"):
            words = row["options"].replace("--", "").split()
            options = dict(zip(words[::2], words[1::2], strict=True))
            options["initial"] = json.loads(options.get("initial", "null"))
            judgement = check(public / row["file"], **options)
            assert judgement.verdict == row["verdict"], row
            assert all(1 <= len(finding.operations) <= 10 for finding in judgement.findings), row


def test_the_huge_component_gives_a_cycle_of_two(shared):
    judgement = check(shared / "histories/public/elle/huge-scc.edn", "list-append")
    assert anomalies(judgement)[0] == "G-single-realtime"
    assert [edge.kind for edge in judgement.findings[0].cycle] == ["realtime", "rw"]


def test_the_example_from_elles_paper(shared):
    (finding,) = check(shared / "histories/public/elle/paper-example.edn", "list-append").findings
    assert finding.anomaly == "G-single"
    assert [(e.before, e.kind) for e in finding.cycle] == [(2, "wr"), (4, "ww"), (6, "rw")]


def test_a_hard_valid_history_spends_few_of_its_moves_on_excerpts(shared, tmp_path, monkeypatch):
    options = ["--ops=4000", "--clients=50", "--values=5", "--crash=0.05", "--seed=7"]
    generate = [sys.executable, shared / "histories" / "generate.py", "register", *options]
    (tmp_path / "history").write_bytes(subprocess.check_output(generate))
    searches = []

    class Counted(Search):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)
            searches.append(self)

    for module in (decide, excerpt):
        monkeypatch.setattr(module, "Search", Counted)
    assert check(tmp_path / "history", "cas-register").verdict == "valid"
    whole, *excerpts = searches
    assert 0 < sum(search.moves for search in excerpts) < whole.moves
