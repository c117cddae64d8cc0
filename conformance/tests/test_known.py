import pytest

from redquake_conformance.oracle.compare import WRONG_VALUE
from redquake_conformance.triage.causes import Cause
from redquake_conformance.triage.known import add_known, read_known
from redquake_core.conformance import CommandStep, ConformanceFinding
from redquake_core.errors import UsageError

EVERY_BYTE = bytes(range(256)).decode("latin-1")


def finding(cause):
    steps = [
        CommandStep(0, ["SET", "k1", EVERY_BYTE], pipelined=True),
        CommandStep(1, ["GET", "k1"]),
    ]
    return ConformanceFinding(
        title=cause,
        cause=cause,
        severity="value",
        commands=[],
        steps=steps,
        script=[],
        expected="",
        actual="",
        story="",
    )


def test_adding_keeps_what_the_user_wrote(tmp_path):
    path = tmp_path / "known.toml"
    assert add_known(path, [finding('GET: lacks the error "x"')]) == 1
    edited = (
        path.read_text().replace('reason = ""', 'reason = "by design"  # ask the team').rstrip()
    )
    path.write_bytes(b"\xef\xbb\xbf" + edited.replace("\n", "\r\n").encode())

    assert add_known(path, [finding('GET: lacks the error "x"'), finding("SET: other")]) == 1
    first, second = read_known(path)
    assert (first.reason, second.cause) == ("by design", "SET: other")
    assert first.steps == second.steps == finding("").steps
    assert "# ask the team" in path.read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("format = 4", "format 4 is unknown"),
        ("[tool]\nx = 1", "unknown field `tool`"),
        ("format = 1\n[[difference]]\nreason = 'x'", "missing required field `cause`"),
        ("format = 1\n[[difference", "not a file of known differences"),
    ],
)
def test_another_file_is_refused_and_left_alone(tmp_path, text, cause):
    path = tmp_path / "known.toml"
    path.write_text(text)
    with pytest.raises(UsageError, match=cause):
        add_known(path, [finding("SET: other")])
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("listed", "covers"),
    [
        ("ZADD GT INCR: gives a wrong reply", True),
        ("ZADD: gives a wrong reply", True),
        ("ZADD GT: leaves the wrong value", True),
        ("*: gives a wrong reply", True),
        ("ZADD: leaves the wrong value", False),
        ("ZADD LT: gives a wrong reply", False),
        ("ZADD GT: fails where it should not", False),
        ("ZAD: gives a wrong reply", False),
    ],
)
def test_what_a_listed_cause_covers(listed, covers):
    assert Cause("ZADD", ("GT", "INCR"), WRONG_VALUE).is_listed_as(listed) == covers
