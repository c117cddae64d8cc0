from itertools import groupby
from random import Random

import pytest

from redquake_reference.engine import Chooser, Engine
from redquake_reference.engine.values import Structure
from redquake_reference.wire.inline import split_words

LINES = """
    SET {k} 1 | SET {k} 2 PX 20 | INCR {k} | INCRBYFLOAT {k} 0.1 | APPEND {k} x | GETEX {k} PX 9
    DEL {k} | RENAME {k} {l} | COPY {k} {l} REPLACE | MOVE {k} 1 | PEXPIRE {k} 15 | GET {k}
    RPUSH {k} a b | BLPOP {k} {l} 0 | BLMOVE {k} {l} LEFT RIGHT 0 | HSET {k} f 1
    SADD {k} a b c d | SPOP {k} | ZADD {k} 1 a 2 b | BZPOPMIN {k} 0 | XADD {k} * f v
    SELECT 0 | SELECT 1 | SWAPDB 0 1 | FLUSHDB | MULTI | EXEC | EXEC | DISCARD
    EVAL "redis.call('SET', KEYS[1], math.random(99)) redis.call('SPOP', KEYS[2])" 2 {k} {l}
"""
COMMANDS = [part for line in LINES.strip().splitlines() for part in line.split("|")]


def contents(engine):
    return [
        {
            key: (
                value.pack() if isinstance(value, Structure) else value,
                each.deadlines_ms.get(key),
            )
            for key, value in each.values.items()
        }
        for each in engine.databases
    ]


@pytest.mark.parametrize("limit", ["0", "300"])
def test_replayed_effects_give_an_equal_engine(engine, call, limit):
    call(f"CONFIG SET maxmemory {limit} maxmemory-policy allkeys-random")
    random, replica = Random(0), Engine(Chooser(Random(1)))
    clients = [engine.connect(lambda reply: None) for _ in range(3)]
    link = replica.connect(print)
    for now_ms in range(1, 5000):
        engine.effects = []
        client = random.choice(clients)
        line = random.choice(COMMANDS).format(k=random.choice("abcd"), l=random.choice("abcd"))
        if client.wait is not None:
            engine.end_wait(client)
        engine.execute(client, split_words(line.encode()), now_ms)
        if now_ms % 50 == 0:
            engine.expire_due(now_ms, most=10)
        for effect in engine.effects:
            link.database = replica.databases[effect.database]
            replica.execute(link, effect.command, effect.now_ms)
        assert contents(replica) == contents(engine), line


def test_a_transaction_or_a_script_is_one_batch(engine, call):
    engine.effects = []
    engine.execute(engine.connect(lambda reply: None), [b"BLPOP", b"l", b"0"], 0)
    for line in ("MULTI", "INCR k", "GET k", "RPUSH l x", "EXEC", "DEL none", "DECR k"):
        call(line)
    call("""EVAL "redis.call('INCR', 'k') redis.call('DEL', 'k')" 0""")
    batches = groupby(engine.effects, key=lambda effect: effect.batch)
    assert [[effect.command[0] for effect in batch] for _, batch in batches] == [
        [b"INCR", b"RPUSH"],
        [b"BLPOP"],
        [b"DECR"],
        [b"INCR", b"DEL"],
    ]
