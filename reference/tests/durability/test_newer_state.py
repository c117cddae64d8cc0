"""Deadlines of fields, producers of streams and newer commands, through a snapshot and a log."""

from random import Random

import pytest
from msgspec import msgpack

from redquake_reference.engine import Chooser, Engine
from redquake_reference.engine.config import Config
from redquake_reference.engine.payload import encode_value
from redquake_reference.engine.profiles import OLDEST, PROFILES
from redquake_reference.engine.stream import Stream
from redquake_reference.storage import records
from redquake_reference.wire import Error
from redquake_reference.wire.inline import split_words
from reference.tests.test_effects import contents

OF_BOTH = """
    HSET h{k} a 1 b 2 c 3 | HINCRBY h{k} {k} 1 | HDEL h{k} {l} | COPY h{k} h{l} REPLACE
    HEXPIRE h{k} 1 FIELDS 1 {l} | HPEXPIRE h{k} 300 GT FIELDS 2 a b | HPERSIST h{k} FIELDS 1 {l}
    HPEXPIREAT h{k} 1 FIELDS 1 {l} | HGETEX h{k} PX 200 FIELDS 2 b c | HGETDEL h{k} FIELDS 1 c
    HGETEX h{k} PERSIST FIELDS 1 a | HSETEX h{k} PX 90 FIELDS 1 {l} 4 | RENAME h{k} h{l}
    HSETEX h{k} FXX KEEPTTL FIELDS 1 {l} 5 | HINCRBYFLOAT h{k} {l} 0.5 | HTTL h{k} FIELDS 1 a
    SET {k} {l} | SET {k} b IFEQ a PX 400 | MSETEX 2 {k} a {l} b PX 300
    XADD s{k} * f v | XGROUP CREATE s{k} g 0 | XREADGROUP GROUP g {l} COUNT 2 STREAMS s{k} >
    XTRIM s{k} MAXLEN 2 | DEL s{k} h{l}
"""
OWN = {
    "redis-8": """
        DELEX {k} IFEQ a | SET {k} a IFNE a | BITOP DIFF {k} {l} a | XCFGSET s{k} IDMP-DURATION 1
        XADD s{k} IDMP {l} {k} * f v | XADD s{k} IDMPAUTO {l} * f {k} | COPY s{k} s{l} REPLACE
        XACKDEL s{k} g ACKED IDS 1 {id} | XDELEX s{k} DELREF IDS 1 {id} | XTRIM s{k} MAXLEN 1 ACKED
        XREADGROUP GROUP g {l} CLAIM 100 STREAMS s{k} > | XADD s{k} DELREF MAXLEN 3 * f v
    """,
    "valkey-9": "DELIFEQ {k} a | HSETEX h{k} NX EX 1 FIELDS 1 a 1",
}


@pytest.mark.parametrize("name", OWN)
def test_any_release_loads_what_another_wrote(name):
    lines = [part for line in (OF_BOTH + OWN[name]).split("\n") for part in line.split("|")]
    unproven = {line for line in lines if line.strip()}
    lines, random = sorted(unproven), Random(0)
    engine = Engine(Chooser(Random(1)), Config(PROFILES[name], appendonly=False))
    client, now_ms = engine.connect(print), 1000
    for _ in range(40):
        stored, engine.effects = records.snapshot(engine, b"history"), []
        for line in random.choices(lines, k=60):
            now_ms += 10
            k, l = random.choices("abc", k=2)  # noqa: E741
            stream = engine.databases[0].values.get(f"s{k}".encode())
            last_id = bytes(stream.last_id).decode() if stream is not None else "1-0"
            words = split_words(line.format(k=k, l=l, id=last_id).encode())
            if not isinstance(engine.execute(client, words, now_ms), Error):
                unproven.discard(line)
        engine.expire_due(now_ms, most=3)
        stored.append(msgpack.encode(records.Changes.of(engine, engine.effects)))
        loaded = Engine(Chooser(Random(2)), Config(OLDEST, appendonly=False))
        records.load(loaded, records.decode(stored), now_ms + 5000)
        assert contents(loaded) == contents(engine)
    assert not unproven


@pytest.mark.parametrize("field", ["SERVER_NAME", "VALKEY_VERSION", "VALKEY_VERSION_NUM"])
def test_redis_keeps_a_library_that_asked_for_valkeys_version(field):
    code = f"#!lua name=l\nlocal v = server.{field} server.register_function('f', function() end)"
    engine = Engine(Chooser(Random(1)), Config(PROFILES["valkey-9"], appendonly=False))
    assert engine.execute(engine.connect(print), [b"FUNCTION", b"LOAD", code.encode()], 0) == b"l"
    loaded = Engine(Chooser(Random(2)), Config(OLDEST, appendonly=False))
    records.load(loaded, records.decode(records.snapshot(engine, b"history")), 0)
    assert b"l" in loaded.libraries


def test_a_payload_has_the_oldest_version_whose_readers_know_its_form():
    assert [encode_value(value)[-5] for value in (b"text", Stream())] == [1, 2]
