"""docs/survival.md never contradicts the catalogue, nor a story that is known to break it."""

from pathlib import Path

import pytest

from chaos.tests.setups import setup
from redquake_core.steps import Fault
from testkit.known_stories import KNOWN_STORIES

PAGE = Path(__file__).parents[2] / "docs/survival.md"


@pytest.fixture(scope="module")
def table():
    lines = [line for line in PAGE.read_text().splitlines() if line.startswith(("| Sc", "| `"))]
    columns, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines)
    return {row[0]: dict(zip(columns, row, strict=True)) for row in rows}


@pytest.mark.parametrize("name", KNOWN_STORIES)
def test_a_known_story_shows_wherever_its_faults_are_allowed(table, name):
    kinds = {step.kind for step in KNOWN_STORIES[name].steps if isinstance(step, Fault)}
    for column in ("Its own together", *(kinds if len(kinds) == 1 else ())):
        assert table[name][column].startswith("**")


def test_under_its_own_faults_each_scenario_does_as_listed(table):
    for name, row in table.items():
        cell = row["Its own together"]
        assert cell == "?" or cell.startswith("**") == bool(setup(name).scenario.breaks), name
