"""A failure that could not be told apart from a known one is never dropped."""

from dataclasses import replace

import pytest

from conformance.tests.stories import story
from redquake_conformance.oracle.compare import WRONG_VALUE
from redquake_conformance.oracle.difference import CRASH, Difference
from redquake_conformance.target.target import Target
from redquake_conformance.triage import triage as module
from redquake_conformance.triage.causes import Case, Cause
from redquake_conformance.triage.investigation import Investigator
from redquake_conformance.triage.reproducer import Reproducer
from redquake_conformance.triage.traits import Traits
from redquake_core.budget import Budget
from redquake_worlds.external.address import Address
from redquake_worlds.external.connection import Breakage, Broken

STEPS = story("SET k1 a; STRLEN k1")
WRONG = Difference(WRONG_VALUE, STEPS[-1].command, 1, 2, 0, steps=STEPS, had_keys=True)
DOWN = replace(WRONG, mismatch=CRASH, actual=Broken(Breakage.CLOSED, "the server is gone"))


@pytest.fixture
def investigated(monkeypatch):
    """The leads that were investigated. None shows again, so nothing is sent anywhere."""
    candidates = []
    monkeypatch.setattr(
        Investigator, "investigate", lambda self, candidate: candidates.append(candidate)
    )
    return candidates


def out_of_time(last_s=0):
    """It has no share of the search's time."""
    reproducer = Reproducer(Target(Address.loopback(1), True))
    return module.Triage(reproducer, Budget(0), last_s, ["string"])


def known_crash():
    traits = Traits(frozenset({"missing"}))
    return Case(Cause.of(DOWN), DOWN, {"STRLEN"}, traits, is_known=True)


def test_what_the_search_had_no_time_for_is_investigated_once_at_the_end(investigated):
    triage = out_of_time(last_s=60)
    triage.consider(replace(WRONG, steps=STEPS * 2))
    triage.consider(WRONG)
    assert investigated == []
    triage.finish()
    assert investigated == [WRONG]


def test_what_there_is_no_time_for_is_kept_as_a_doubt(investigated):
    triage = out_of_time()
    triage.consider(WRONG)
    triage.finish()
    assert (investigated, triage.unshrunk) == ([], [WRONG])


@pytest.mark.parametrize("is_known_first", [True, False])
def test_a_crash_that_cannot_be_shrunk_is_not_taken_for_a_known_one(investigated, is_known_first):
    triage, crash = out_of_time(), replace(DOWN, had_keys=None)
    actions = [lambda: triage.keep(known_crash()), lambda: triage.consider(crash)]
    for action in actions if is_known_first else reversed(actions):
        action()
    triage.finish()
    assert triage.unshrunk == [crash]


def test_a_known_crash_in_its_own_situation_is_no_doubt(investigated):
    triage = out_of_time()
    triage.keep(known_crash())
    triage.consider(replace(DOWN, had_keys=False))
    triage.finish()
    assert (investigated, triage.unshrunk) == ([], [])
