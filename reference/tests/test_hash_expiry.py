from random import Random

import pytest

from redquake_reference.engine import Chooser, Engine
from redquake_reference.engine.config import Config
from redquake_reference.engine.profiles import profile_named
from redquake_reference.wire import Error
from reference.tests.conftest import NOW_MS
from testkit.versions import versions

EXPIRY = "redis 7.4, valkey 9.0"
GET_AND_SET = "redis 8.0, valkey 9.1"


@versions(EXPIRY)
def test_conditions_and_outcomes(transcript):
    transcript("""
        HSET h a 1 b 2 c 3
        HPEXPIREAT h 4102444800600 NX FIELDS 3 a a q   -> [1 0 -2]
        HPEXPIREAT h 4102444800600 GT FIELDS 2 a b     -> [0 0]
        HPEXPIREAT h 4102444800600 LT FIELDS 2 a b     -> [0 1]
        HEXPIRETIME h FIELDS 3 a c q                   -> [4102444801 -1 -2]
        HEXPIRE h 100 XX FIELDS 2 a c                  -> [1 0]
        HTTL h FIELDS 1 a                              -> [100]
        HPERSIST h FIELDS 3 a a q                      -> [1 -1 -2]
        HEXPIRE h 0 FIELDS 4 a a b c                   -> [2 -2 2 2]
        EXISTS h                                       -> 0
        HPTTL h FIELDS 1 a                             -> [-2]
    """)


@versions(EXPIRY)
def test_older_commands_keep_or_clear_a_deadline(transcript):
    transcript("""
        HSET h a 1 b 2 c 3
        HEXPIREAT h 4102444800 FIELDS 3 a b c
        HINCRBY h a 1
        HINCRBYFLOAT h a 0.5
        HSET h b 2
        HDEL h c
        HSETNX h c 3
        COPY h i
        RENAME i j
        HPERSIST h FIELDS 1 a           -> [1]
        HEXPIRETIME j FIELDS 3 a b c    -> [4102444800 -1 -1]
    """)


@versions("redis 7.4")
def test_redis_rounds_up_and_has_a_last_deadline(transcript):
    transcript("""
        HSET h a 1
        HPEXPIREAT h 70368744177664 FIELDS 1 a -> -ERR invalid expire time in 'hpexpireat' command
        HEXPIRE h -1 FIELDS 1 a                -> -ERR invalid expire time, must be >= 0
        HEXPIRE h 1 XX GT FIELDS 1 a           -> -ERR ...
        HPEXPIREAT h 4102444800001 FIELDS 1 a  -> [1]
        HEXPIRETIME h FIELDS 1 a               -> [4102444801]
        SET s x
        HTTL s FIELDS 2 a                      -> -WRONGTYPE ...
    """)


@versions("valkey 9.1")
def test_valkey_rounds_to_the_nearest_and_checks_words_first(transcript):
    transcript("""
        HSETEX h XX FIELDS 1 a 1                       -> 0
        HSETEX h NX PXAT 4102444800001 FIELDS 1 a 1    -> 1
        HEXPIRETIME h FIELDS 1 a                       -> [4102444800]
        HPEXPIREAT h 70368744177664 XX GT FIELDS 1 a   -> [1]
        SET s x
        HTTL s FIELDS 2 a                              -> -ERR syntax error
    """)


@pytest.mark.parametrize("line", ["HSETEX h FIELDS 1 a 1 FNX", "HGETEX h FIELDS 1 a PERSIST"])
@pytest.mark.parametrize(("name", "is_refused"), [("redis-8.2", True), ("redis-8.4", False)])
def test_options_may_follow_the_fields_since_redis_8_4(line, name, is_refused):
    engine = Engine(Chooser(Random(0)), Config(profile=profile_named(name)))
    reply = engine.execute(engine.connect(print), line.encode().split(), NOW_MS)
    assert isinstance(reply, Error) == is_refused


@versions(GET_AND_SET)
def test_getting_and_setting_with_a_deadline(transcript):
    transcript("""
        HSETEX h FXX FIELDS 1 a 1                      -> 0
        HSETEX h FNX EXAT 4102444800 FIELDS 2 a 1 b 2  -> 1
        HSETEX h FNX FIELDS 2 a 1 c 3                  -> 0
        HSETEX h KEEPTTL FIELDS 2 a 5 c 3              -> 1
        HGETEX h PERSIST FIELDS 2 b q                  -> ["2" nil]
        HEXPIRETIME h FIELDS 3 a b c                   -> [4102444800 -1 -1]
        HGETEX h EX 0 FIELDS 2 a a                     -> ["5" nil]
        HGETDEL h FIELDS 2 b b                         -> ["2" nil]
        HSETEX h PXAT 1 FIELDS 2 c 1 d 1               -> 1
        EXISTS h                                       -> 0
    """)


@versions("redis 8.0")
def test_the_last_field_takes_the_key_and_breaks_a_watch(call):
    call("HSETEX h PX 10 FIELDS 1 a 1")
    call("HSETEX h PX 20 FIELDS 1 b 2")
    call("EXPIRE h 100")
    assert call("HGETALL h", NOW_MS + 11) == '["b" "2"]'
    call("WATCH h", NOW_MS + 11)
    call("MULTI", NOW_MS + 21)
    assert call("EXEC", NOW_MS + 21) == "nil-array"
    assert call("HINCRBY h b 1", NOW_MS + 21) == "1"
    assert call("TTL h", NOW_MS + 21) == "-1"


@versions("redis 8.0")
@pytest.mark.parametrize("move", ["PING", "RENAME h i", "MOVE h 1", "SWAPDB 0 1", "COPY h i DB 2"])
def test_fields_that_nobody_asks_for_expire(engine, call, move):
    call("HSETEX h PX 10 FIELDS 1 a 1")
    call("HSETEX h PX 20 FIELDS 1 b 1")
    call(move)
    for now_ms in (NOW_MS + 11, NOW_MS + 21):
        assert engine.next_deadline_ms < now_ms
        assert any(database.values for database in engine.databases)
        engine.expire_due(now_ms, most=10)
    assert not any(database.values for database in engine.databases)


@versions("redis 8.0")
def test_a_replica_hides_an_expired_field_and_keeps_it(engine, call):
    call("HSETEX h PX 10 FIELDS 1 a 1")
    call("HSET h b 2")
    engine.set_primary(("127.0.0.1", 1))
    assert call("HGETALL h", NOW_MS + 11) == '["b" "2"]'
    assert b"a" in engine.databases[0].values[b"h"]
