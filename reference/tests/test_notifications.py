"""Keyspace notifications, on the engine alone. Conformance compares them with real servers."""

from random import Random

import pytest

from redquake_reference.engine import Chooser, Engine
from redquake_reference.engine.config import Config
from redquake_reference.engine.profiles import PROFILES
from redquake_reference.wire import OK, Error


class Listened:
    def __init__(self, classes, profile="redis-8", **config):
        config = Config(profile=PROFILES[profile], appendonly=False, **config)
        self.engine, self._heard = Engine(Chooser(Random(0)), config), []
        self.engine.execute(self.engine.connect(self._heard.append), [b"PSUBSCRIBE", b"*"], 0)
        self._client = self.engine.connect(lambda reply: None)
        assert self.call(f"CONFIG SET notify-keyspace-events {classes}") == OK

    def call(self, line, now_ms=1000):
        return self.engine.execute(self._client, line.encode().split(), now_ms)

    def heard(self):
        messages, self._heard[:] = list(self._heard), []
        return " ".join(
            f"{each[2].partition(b':')[2].decode()}:{each[3].decode()}" for each in messages
        )

    def events_of_last(self, lines):
        for line in lines.split(";"):
            self.heard()
            self.call(line)
        return self.heard()


@pytest.mark.parametrize(
    ("profile", "classes", "lines", "events"),
    [
        ("redis-7.0", "EAn", "SET a 1 EX 9", "new:a set:a expire:a"),
        ("redis-7.0", "KE$", "SET a 1 EX 9", "a:set set:a"),
        ("redis-7.0", "A", "SET a 1", ""),
        ("redis-7.0", "EA", "SADD a 1; SADD a 1", ""),
        ("redis-7.0", "EAn", "RPUSH a 1; LMOVE a b LEFT RIGHT", "new:b rpush:b lpop:a del:a"),
        ("redis-7.0", "EA", "SET b 1; SINTERSTORE b a", "del:b"),
        ("redis-7.0", "EA", "XADD a 1 f v; XADD a MAXLEN 1 2 f v", "xadd:a xtrim:a"),
        ("redis-7.0", "EAnm", "GETSET a 1", "keymiss:a new:a set:a"),
        ("redis-7.0", "Em", "GETRANGE a x y", ""),
        ("redis-8", "E$oc", "SADD a 1; SET a 1", "overwritten:a type_changed:a set:a"),
        ("redis-8", "E$oc", "SET a 1; INCR a", "incrby:a"),
        ("redis-8", "Ego", "MSET a 1 b 1; RENAME a b", "rename_from:a rename_to:b overwritten:b"),
        ("redis-8", "EA", "HSET a f 1; HEXPIRE a 0 FIELDS 1 f", "hdel:a del:a"),
        ("valkey-9", "EA", "HSET a f 1; HEXPIRE a 0 FIELDS 1 f", "hexpired:a del:a"),
        ("redis-8", "EA", "SET a 1; EXPIRE a 0", "del:a"),
        ("valkey-9", "EA", "SET a 1; EXPIRE a 0", "expired:a"),
    ],
)
def test_the_events_of_a_command(profile, classes, lines, events):
    assert Listened(classes, profile).events_of_last(lines) == events


@pytest.mark.parametrize(("profile", "classes"), [("redis-8", "Egxh"), ("valkey-9", "Egx")])
def test_keys_and_fields_expire_unasked(profile, classes):
    server = Listened(classes, profile)
    server.events_of_last("SET a 1 PX 10; HSET b f 1; HPEXPIRE b 20 FIELDS 1 f")
    server.engine.expire_due(2000, most=10)
    assert server.heard() == "expired:a hexpired:b del:b"


def test_an_expired_key_goes_before_it_is_set_again():
    server = Listened("EAn")
    server.events_of_last("SET a 1 PX 10")
    server.heard()
    server.call("SET a 2", now_ms=2000)
    assert server.heard() == "expired:a new:a set:a"


def test_eviction():
    lines = "SET a 1; CONFIG SET maxmemory 1 maxmemory-policy allkeys-lru"
    assert Listened("Ee").events_of_last(lines) == "evicted:a"


def test_a_replica_tells_of_what_it_replays():
    server = Listened("EA")
    with server.engine.replaying(0):
        server.engine.replay([(0, 0, [b"SADD", b"a", b"1"])], server.engine.profile.release)
    assert server.heard() == "sadd:a"


def test_the_setting():
    server = Listened("mEg$lshzxetd", "redis-7.4")
    assert isinstance(server.call("CONFIG SET notify-keyspace-events Eo"), Error)
    assert server.call("CONFIG GET notify-*").reply == [b"notify-keyspace-events", b"AEm"]
