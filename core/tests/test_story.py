import pytest

from redquake_core.chaos import ChaosStory, Settings
from redquake_core.errors import UsageError
from redquake_core.steps import Burst, Operation, Pause, Trigger
from redquake_core.story import encode_story, read_story

FORMAT_1 = """{"format": 1, "kind": "chaos", "scenario": "lock-token", "seed": 7,
 "latency_us": 500, "settings": {"clients": 2, "lease_ms": 900, "timeout_ms": 50},
 "steps": [
  {"step": "operation", "gap_ms": 0, "client": 0, "do": "acquire"},
  {"step": "burst", "gap_ms": 5, "seed": 1, "count": 9, "spacing_ms": 3},
  {"step": "pause", "host": "client-0", "cue": {"command": "EVAL"}, "duration_ms": 40}]}
"""
STORY = ChaosStory(
    scenario="lock-token",
    seed=7,
    profile="redis-7.0.15",  # the only one that there was for format 1
    settings=Settings(clients=2, lease_ms=900, timeout_ms=50),
    steps=(
        Operation(client=0, do="acquire"),
        Burst(gap_ms=5, seed=1, count=9, spacing_ms=3),
        Pause(host="client-0", trigger=Trigger(command="EVAL"), duration_ms=40),
    ),
)


@pytest.fixture
def read(tmp_path):
    def read_bytes(content):
        path = tmp_path / "story.json"
        path.write_bytes(content)
        return read_story(path)

    return read_bytes


@pytest.mark.parametrize(
    "content",
    [FORMAT_1.encode(), FORMAT_1.replace("\n", "\r\n").encode("utf-8-sig"), encode_story(STORY)],
)
def test_format_1_opens(read, content):
    assert read(content) == STORY


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ('"format": 1', '"format": 99', "story format 99 is unknown"),
        ('"format": 1,', "", "missing required field `format`"),
        ('"pause"', '"earthquake"', r"'earthquake' - at `\$.steps\[2\].step`"),
        ('"gap_ms": 5', '"gap_ms": -5', r">= 0 - at `\$.steps\[1\].gap_ms`"),
        ('"gap_ms": 5', '"gap": 5', "unknown field `gap`"),
        ('"latency_us"', '"latency"', "unknown field `latency`"),
        ('"count": 9', f'"count": {10**30}', r"at `\$.steps\[1\].count`"),
        ('"clients": 2', '"clients": 1000000', r"<= 100 - at `\$.settings.clients`"),
        ("]}", "", "truncated"),
    ],
)
def test_damage_is_named(read, good, bad, message):
    with pytest.raises(UsageError, match=message):
        read(FORMAT_1.replace(good, bad).encode())
