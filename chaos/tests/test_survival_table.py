"""docs/catalogue.md never contradicts the scenarios, nor a story that is known to break one."""

import pytest

from benchmarks.survival import NO_FAULT, PAGE, THE_REST, Cell, rewritten, summary
from redquake_chaos.scenarios.catalogue import CATALOGUE, scenario_named
from redquake_core.steps import Fault
from testkit.known_stories import KNOWN_STORIES

ROWS = [line.split(" | ") for line in PAGE.read_text().splitlines() if line.count(" | ") > 2]
TABLE = {name.strip("`"): cells for name, _, *cells in ROWS[1:]}


def breaks_under(name, faults):
    entries = TABLE[name][1].split(", ")
    return any(each == NO_FAULT or set(each.split(" with ")) <= set(faults) for each in entries)


@pytest.mark.parametrize("name", KNOWN_STORIES)
def test_a_known_story_shows_wherever_its_faults_are_allowed(name):
    kinds = {step.kind for step in KNOWN_STORIES[name].steps if isinstance(step, Fault)}
    assert breaks_under(name, kinds if len(kinds) == 1 else scenario_named(name).faults)


def test_under_its_own_faults_each_scenario_does_as_listed():
    assert list(TABLE) == [scenario.name for scenario in CATALOGUE]
    for each in CATALOGUE:
        assert TABLE[each.name][0] == (each.breaks.anomaly if each.breaks else "holds")
        assert breaks_under(each.name, each.faults) == bool(each.breaks), each.name


@pytest.mark.parametrize(
    ("pause", "survives"),
    [(Cell(held=3), THE_REST), (Cell(), "reset, ?"), (Cell(held=0), "reset, ?")],
)
def test_a_fault_that_was_not_fully_tried_is_not_survived(pause, survives):
    alone = {"crash": Cell("two-holders"), "pause": pause, "reset": Cell(held=9)}
    assert summary(scenario_named("lock-token"), Cell(held=9), alone, Cell()) == ("crash", survives)


def test_the_benchmark_rewrites_only_its_own_cells():
    page = "Text\n`a` | One | holds | - | -\n`ab` | Two | holds | - | -\n"
    assert rewritten(page, "a", ("crash", "pause")) == page.replace("- | -", "crash | pause", 1)
