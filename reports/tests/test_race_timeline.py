from pathlib import Path

from redquake_core.conformance import (
    CommandStep,
    ConformanceFinding,
    ConformanceResult,
    Race,
    RaceCall,
)
from redquake_core.verdict import Outcome
from redquake_reports.page import render_page


def test_a_race_is_drawn_with_its_text_as_text():
    calls = [
        RaceCall(client=1, commands=["RPUSH k1 <b>"], reply="1", sent_us=0, replied_us=400),
        RaceCall(
            client=2, commands=["BLPOP k1 10"], reply="", sent_us=200, replied_us=None, fits=False
        ),
    ]
    finding = ConformanceFinding(
        title="BLPOP stays blocked",
        cause="BLPOP: stays blocked",
        severity="hang",
        commands=["BLPOP"],
        steps=[CommandStep(2, ["BLPOP", "k1", "10"], pipelined=True)],
        script=["BLPOP k1 10"],
        expected="a reply",
        actual="no reply",
        story="stories/blpop.json",
        check="concurrency",
        race=Race(shown=3, tries=20, calls=calls),
    )
    result = ConformanceResult(
        name="target", verdict="invalid", operations=2, seconds=1, seed=1, findings=[finding]
    )
    page = render_page([Outcome(result, {})], Path("out")).decode()
    assert "3 tries, out of 20" in page
    assert '<rect x="48.0%" width="52.0%"' in page
    assert "RPUSH k1 &lt;b&gt;" in page
