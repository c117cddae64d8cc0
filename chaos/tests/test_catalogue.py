"""Each scenario does as listed. benchmarks/ searches them all at length."""

import csv
import dataclasses

import pytest
from msgspec.structs import replace

from chaos.tests.setups import setup
from chaos.tests.trials import run
from redquake_chaos.execute.setup import Setup
from redquake_chaos.replay import replay
from redquake_chaos.scenarios.catalogue import CATALOGUE
from redquake_chaos.scenarios.catalogue.redlock import REDLOCK
from redquake_chaos.scenarios.recipes.registers import PrimaryReads
from redquake_chaos.scenarios.recipes.transfers import CountingOnRollback
from redquake_chaos.scenarios.workloads.bank import BankWorkload
from redquake_chaos.scenarios.workloads.registers import RegisterWorkload
from redquake_worlds.sim.world import SIM
from testkit.known_stories import KNOWN_STORIES


def test_the_catalogue_is_as_listed(shared):
    with (shared / "scenarios.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert {
        each.name: (
            " ".join(each.faults) or "none",
            "breaks" if each.breaks else "holds",
            each.breaks.anomaly if each.breaks else "-",
        )
        for each in CATALOGUE
        if "atomic" not in each.name  # test_atomic_migration.py has these
    } == {row["name"]: (row["faults"], row["expect"], row["anomaly"]) for row in rows}


@pytest.mark.parametrize(
    "name",
    [
        "lock-token-everysec",
        "txn-pipeline",
        "txn-bank-unwatched",
        "txn-no-rollback",
        "replica-read",
    ],
)
def test_a_search_finds_it_and_shrinks_it(name):
    result = run(setup(name), runs=30)
    (finding,) = result.findings
    assert result.exit_code == 0
    assert len(finding.steps) <= 12


def replayed(name, story):
    return replay(setup(name), replace(story, scenario=name)).result


@pytest.mark.parametrize("name", KNOWN_STORIES)
def test_a_known_story_breaks_it_as_listed(name):
    result = replayed(name, KNOWN_STORIES[name])
    assert (result.verdict, result.exit_code) == ("invalid", 0)


@pytest.mark.parametrize(
    ("broken", "mended"),
    [("lock-reentrant-fixed-owner", "lock-reentrant"), ("redlock-restart", "redlock")],
)
def test_the_same_story_leaves_the_sound_design_whole(broken, mended):
    assert replayed(mended, KNOWN_STORIES[broken]).verdict == "valid"


@pytest.mark.parametrize(
    "name", ["lock-reentrant", "lock-token-fsync", "redlock", "txn-single", "txn-bank-watch"]
)
def test_it_holds_under_every_one_of_its_faults(name):
    result = run(setup(name), runs=24)
    assert result.verdict == "valid"
    assert min(result.faults.values()) > 0
    assert result.operations_ok > 100


@pytest.mark.parametrize(
    ("name", "workload"),
    [
        ("redlock-no-release", REDLOCK),
        ("replica-read", RegisterWorkload(PrimaryReads, "")),
        ("txn-no-rollback", BankWorkload(CountingOnRollback, "with no account converted")),
    ],
)
def test_without_its_flaw_the_claim_holds(name, workload):
    mended = dataclasses.replace(setup(name).scenario, workload=workload, breaks=None)
    assert run(Setup(mended, SIM), runs=20).verdict == "valid"


def test_a_proof_speaks_of_clients_and_lines_beside_who_was_primary():
    result = replayed("txn-failover", KNOWN_STORIES["txn-failover"])
    (finding,) = result.findings
    assert finding.explanation[1] == (
        "Client 0's transaction (line 3) returned before client 3's transaction (line 7) began."
    )
    assert finding.timeline.moments[2].reaches == ["server-1"]
    elected_roles = [span.lane for span in finding.timeline.spans if span.kind == "office"]
    assert (elected_roles[0], len(elected_roles), result.elections) == ("server-1", 2, 1)
