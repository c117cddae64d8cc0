import pytest

from redquake_core.chaos import SweepCoverage
from redquake_reports.kinds.chaos import lines
from reports.tests.records import scenario


@pytest.mark.parametrize(
    ("tried", "is_listed", "pairs", "expected"),
    [
        (412, True, 319, "all 412 single faults, and 31% of pairs"),
        (412, True, 999, "all 412 single faults, and 99% of pairs"),
        (412, True, 9, "all 412 single faults, and 9 pairs"),
        (411, True, 319, "411 of 412 single faults, and 319 pairs"),
        (412, False, 0, "412 of at least 412 single faults, and no pairs"),
    ],
)
def test_it_claims_no_more_than_was_tried(tried, is_listed, pairs, expected):
    sweep = SweepCoverage(
        singles_tried=tried,
        singles_known=412,
        all_singles_known=is_listed,
        pairs_tried=pairs,
        pairs_known=1000,
    )
    (line,) = lines(scenario(sweep=sweep), None)
    assert line.text == f"The sweep tried {expected}."
