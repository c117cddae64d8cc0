import pytest

from redquake_checkers.increments import check_increments
from redquake_core.history import Event


@pytest.mark.parametrize(
    ("increments", "verdict"),
    [
        ([(0, "ok", 1), (1, "ok", 2)], "valid"),
        ([(0, "ok", 1), (1, "ok", 1)], "invalid"),
        ([(0, "ok", 1), (2, "info", 1), (1, "ok", 3)], "valid"),
        ([(0, "ok", 1), (0, "ok", 2), (1, "fail", None)], "unknown"),
    ],
)
def test_no_two_increments_write_the_same_value(increments, verdict):
    history = []
    for process, outcome, value in increments:
        history.append(Event(len(history), 0, process, "invoke", "increment", None))
        history.append(Event(len(history), 0, process, outcome, "increment", value))
    assert check_increments(history).verdict == verdict
