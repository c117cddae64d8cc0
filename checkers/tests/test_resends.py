import pytest

from redquake_checkers.resends import check_resends
from redquake_core.history import Event


@pytest.mark.parametrize(
    ("endings", "verdict"),
    [
        ([("increment", "ok", 1), ("increment", "ok", 2)], "valid"),
        ([("increment", "info", None), ("read", "ok", 1)], "valid"),
        ([("increment", "ok", 2)], "invalid"),
        ([("increment", "info", None), ("read", "ok", 2)], "invalid"),
        ([("increment", "fail", None), ("increment", "ok", 2)], "invalid"),
        ([("increment", "info", None), ("read", "ok", 0)], "unknown"),
    ],
)
def test_a_count_is_at_most_the_increments_asked_for(endings, verdict):
    pairs = ([(f, "invoke", None), (f, type, value)] for f, type, value in endings)
    events = [event for pair in pairs for event in pair]
    history = [Event(n, n, n // 2, type, f, value) for n, (f, type, value) in enumerate(events)]
    assert check_resends(history).verdict == verdict
