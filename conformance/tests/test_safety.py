import pytest

from conformance.tests.stories import words
from redquake_conformance.story.prefixing import under_prefix
from redquake_conformance.target.safety import CALLING_SCRIPTS, refusal
from redquake_conformance.target.target import Target
from redquake_worlds.external.address import Address

CALL = f'EVAL "{CALLING_SCRIPTS[0].decode()}"'


def target(disposable):
    return Target(Address.loopback(1), disposable, databases=[0, 1])


@pytest.mark.parametrize(
    ("command", "sent"),
    [
        ("MSET k1 a b", "MSET P:k1 a P:b"),
        ("SET a k2", "SET P:a P:k2"),
        ("LMPOP x k1 LEFT", "LMPOP x P:k1 LEFT"),
        ("SINTERCARD 2 k1 LIMIT 0", "SINTERCARD 2 P:k1 P:LIMIT 0"),
        ("SORT k1 BY * GET w* GET # STORE a", "SORT P:k1 BY P:* GET P:w* GET # STORE P:a"),
        ("GEORADIUS k1 0 0 1 m STORE a", "GEORADIUS P:k1 0 0 1 m STORE P:a"),
        ("XREAD STREAMS a b 0 0", "XREAD STREAMS P:a P:b 0 0"),
        ("PSUBSCRIBE * a", "PSUBSCRIBE P:* P:a"),
        ("PUBLISH news a", "PUBLISH P:news a"),
        ("SCAN 0 MATCH k* match *", "SCAN 0 MATCH P:k* match P:*"),
    ],
)
def test_every_name_goes_under_the_prefix(command, sent):
    assert under_prefix(words(command), b"P:") == words(sent)


@pytest.mark.parametrize(
    "command",
    [
        *(
            "flushall",
            "FLUSHDB",
            "SWAPDB 0 1",
            "KEYS k*",
            "SCRIPT FLUSH",
            "CLIENT KILL TYPE normal",
        ),
        *("SCAN 0", "SCAN 0 TYPE MATCH", "CLIENT TRACKING ON BCAST", "SETRANGE k1 4294967296 a"),
        'EVAL "x = 1" 0',
        "HSETEX k1 FIELDS 2 a 1 a 2",
    ],
)
def test_whole_server_commands_need_a_disposable_target(command):
    assert refusal(words(command), target(disposable=False))
    assert refusal(words(command), target(disposable=True)) is None


@pytest.mark.parametrize(
    "command",
    [
        *("CONFIG SET dir /", "SHUTDOWN", "DEBUG SLEEP 9", "REPLICAOF a 1", "ACL LOAD"),
        *(
            "SETRANGE k1 400000000 a",
            'SETBIT k1 " 4_000_000_000" 1',
            "BITFIELD k1 SET u8 #9999999 1",
        ),
        *("SRANDMEMBER k1 -9999999", "SELECT 2", "WAIT 1 0", "CLIENT PAUSE 9999"),
        *(f"{CALL} 1 k1 DEL theirs", f"{CALL} 1 k1 FLUSHALL", f"{CALL} 0 DEL k1"),
    ],
)
def test_some_commands_are_never_sent(command):
    assert refusal(words(command), target(disposable=True))
