import pytest

from conformance.tests.stories import words
from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.oracle.engine.two_faults import could_fail_so, is_spared_by_a_missing_key
from redquake_reference.engine.profiles import OLDEST
from redquake_reference.wire import Error

NOW_MS = 1_800_000_000_000


@pytest.fixture
def model():
    model = Model(0, OLDEST)
    for line in ("SET string a", "RPUSH list a"):
        model.predict(0, words(line), NOW_MS)
    return model


@pytest.mark.parametrize(
    ("command", "code", "allowed"),
    [
        ("LINDEX string x", "ERR", True),
        ("LINDEX string 0", "ERR", False),
        ("LSET string 0 a", "ERR", False),
        ("LRANGE string x 0", "WRONGTYPE", True),
        ("LRANGE list x 0", "WRONGTYPE", False),
        ("XCLAIM missing g c x 1", "ERR", True),
        ("XCLAIM missing g c 0 1", "ERR", False),
        (f"EVALSHA {'0' * 40} 9", "NOSCRIPT", True),
    ],
)
def test_another_error_passes_only_if_its_fault_is_there(model, command, code, allowed):
    expected = model.predict(0, words(command), NOW_MS).reply
    assert expected.code != code
    assert could_fail_so(words(command), expected, Error(f"{code} x"), model, 0) == allowed


@pytest.mark.parametrize(
    ("command", "spared"),
    [("GETEX missing EX x", True), ("GETEX missing EX 1", False), ("XADD missing 1-1 a b", False)],
)
def test_a_missing_key_can_hide_bad_arguments(model, command, spared):
    assert is_spared_by_a_missing_key(words(command), model, 0) == spared
