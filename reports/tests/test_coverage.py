import pytest

from redquake_core.chaos import Coverage
from redquake_reports.drawings.coverage import draw_curve
from redquake_reports.kinds.chaos import lines
from reports.tests.records import scenario


def coverage(new, curve=((10, 150), (40, 200))):
    return Coverage(curve=list(curve), states=200, new_in_last_quarter=new, still_growing=new > 2)


@pytest.mark.parametrize(
    ("new", "start"),
    [(30, "were still turning up"), (2, "had nearly stopped"), (0, "had stopped")],
)
def test_it_says_whether_new_states_were_still_turning_up(new, start):
    (line,) = lines(scenario(coverage=coverage(new)), None)
    assert line.text.startswith(f"New states {start}")
    assert line.text.endswith(f"added {new} of the 200 states reached.")


def test_the_curve_runs_from_corner_to_corner():
    assert draw_curve(coverage(0)).path == "M0.0,100.0 25.0,25.0 100.0,0.0"


def test_one_story_that_reached_nothing_can_be_drawn():
    assert draw_curve(coverage(0, [(1, 0)])).path == "M0.0,100.0 20.0,100.0"
