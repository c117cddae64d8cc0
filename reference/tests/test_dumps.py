import zlib
from random import Random

import pytest
from msgspec import msgpack

from redquake_reference.engine.payload import PayloadError, decode_value, encode_value
from redquake_reference.engine.values import Structure, type_name
from reference.tests.rivals import ClockedJudge

ONE_OF_EACH = [
    "SET string text",
    "PFADD sketch a b",
    "RPUSH list a b",
    "HSET hash f v",
    "SADD set a b",
    "ZADD zset 1.5 a -inf b",
    "BF.MADD bloom a b",
    "XADD stream 1 f v",
    "XGROUP CREATE stream g 0",
    "XREADGROUP GROUP g x STREAMS stream >",
]


@pytest.fixture
def values():
    judge = ClockedJudge()
    judge.run_all(*ONE_OF_EACH)
    return list(judge.client.database.values.values())


def sealed(body, version=1):
    body += version.to_bytes(2)
    return body + zlib.crc32(body).to_bytes(4)


@pytest.mark.parametrize("server", ["call", "call_redis"])
def test_restore_options(request, server):
    run = request.getfixturevalue(server)
    assert run("DUMP k") == "nil"
    run("RPUSH k a b")
    payload = run("DUMP k")
    assert run(f"RESTORE k 0 {payload}") == "-BUSYKEY Target key name already exists."
    assert run("RESTORE k 0 junk REPLACE") == "-ERR DUMP payload version or checksum are wrong"
    assert run(f"RESTORE new -1 {payload}") == "-ERR Invalid TTL value, must be >= 0"
    assert run(f"RESTORE new 0 {payload} IDLETIME 1 FREQ 1") == "-ERR syntax error"
    assert run(f"RESTORE new 900000 {payload} IDLETIME 5000") == "+OK"
    assert 5000 <= int(run("OBJECT IDLETIME new")) < 5100
    assert 800 < int(run("TTL new")) <= 900
    assert run("LRANGE new 0 -1") == run("LRANGE k 0 -1") == '["a" "b"]'
    assert run(f"RESTORE k 1 {payload} ABSTTL REPLACE") == "+OK"
    assert run("EXISTS k") == "0"


def test_every_type_comes_back_the_same(values):
    assert set(map(type_name, values)) == {b"string", *Structure.TYPES}
    for value in values:
        copy = decode_value(encode_value(value))
        assert (type(copy), encode_value(copy)) == (type(value), encode_value(value))


def test_a_payload_of_version_1_stays_readable():
    assert list(decode_value(sealed(b"\x92\xc4\x04list\x91\xc4\x01a"))) == [b"a"]


def test_any_damage_is_noticed(values):
    for payload in map(encode_value, values):
        for at in range(len(payload)):
            flipped = payload[:at] + bytes([payload[at] ^ 1]) + payload[at + 1 :]
            for damaged in (payload[:at], flipped):
                with pytest.raises(PayloadError, match="checksum"):
                    decode_value(damaged)


def test_a_later_version_is_refused():
    with pytest.raises(PayloadError, match="version"):
        decode_value(sealed(msgpack.encode([b"string", b"a"]), version=3))


@pytest.mark.parametrize(
    ("kind", "packed"),
    [
        (b"novel", []),
        (b"string", 1),
        (b"list", []),
        (b"list", [1]),
        (b"set", [b"a", b"a"]),
        (b"hash", [b"field"]),
        (b"zset", [[b"a", float("nan"), 0]]),
        (b"zset", [[1, b"a", 0]]),
        (b"stream", [[[b"2-0", [b"f", b"v"]]], b"1-0", b"0-0", 1, []]),
        (b"stream", [[[b"1-0", [b"f"]]], b"1-0", b"0-0", 1, []]),
        (b"stream", [[], b"id", b"0-0", 0, []]),
        (b"stream", [[], b"1-0", b"0-0", 2**63, []]),
        (b"MBbloom--", [2, [], []]),
        (b"MBbloom--", [2, [[100, 8, 0, b""]], []]),
    ],
)
def test_a_forged_value_with_a_good_checksum_is_refused(kind, packed):
    with pytest.raises(PayloadError, match="Bad data format"):
        decode_value(sealed(msgpack.encode([kind, packed])))


def test_random_forgeries_are_refused_or_sound(values):
    random, refused = Random(0), 0
    for value in values * 300:
        body = bytearray(encode_value(value)[:-6])
        body[random.randrange(len(body))] = random.randrange(256)
        try:
            forged = decode_value(sealed(bytes(body)))
        except PayloadError:
            refused += 1
        else:
            assert encode_value(decode_value(encode_value(forged))) == encode_value(forged)
    assert refused > 500
