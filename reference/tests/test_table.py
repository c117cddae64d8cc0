"""The command table against real Redis's own."""

import pytest

GROUPS = {
    *b"string generic hash list set sorted-set bitmap hyperloglog geo stream".split(),
    *b"pubsub transactions connection scripting".split(),
}
NOT_BUILT = (b"pfdebug", b"pfselftest")
FROM_MODULES = (b"bf.", b"cl.")
FLAGS = {*b"write readonly denyoom blocking noscript pubsub admin no_auth movablekeys".split()}


def fields(flat):
    return dict(zip(flat[::2], flat[1::2], strict=True))


def read_table(peer):
    table = {}
    for entry in peer.ask(b"COMMAND"):
        for name, arity, flags, first, last, step, *_ in (entry, *entry[9]):
            docs = fields(peer.ask(b"COMMAND", b"DOCS", name)[1])
            table[name] = {
                "arity": arity,
                "flags": FLAGS.intersection(flags),
                "keys": (first, last, step),
                "group": docs[b"group"],
                "since": docs[b"since"],
            }
    return table


@pytest.fixture
def tables(connect, bundled_port, redis_port):
    return read_table(connect(bundled_port)), read_table(connect(redis_port))


def test_every_entry_equals_that_of_redis(tables):
    ours, real = tables
    ours = {name: entry for name, entry in ours.items() if not name.startswith(FROM_MODULES)}
    assert ours == {name: real[name] for name in ours}


def test_no_command_is_missing(tables):
    ours, real = tables
    wanted = {name for name, entry in real.items() if entry["group"] in GROUPS}
    assert {name for name in wanted - ours.keys() if not name.startswith(NOT_BUILT)} == set()


def test_server_commands(transcript):
    transcript("""
        COMMAND INFO nonsense     -> [nil]
        COMMAND GETKEYS MSET a 1 b 2 -> ["a" "b"]
        COMMAND GETKEYS ZUNIONSTORE d 2 a b WEIGHTS 1 2 -> ["d" "a" "b"]
        COMMAND GETKEYS EVAL s 0  -> []
        COMMAND GETKEYS PING x    -> -ERR The command has no key arguments
        COMMAND LIST FILTERBY PATTERN getr* -> ["getrange"]
        CONFIG SET maxmemory 1gb maxmemory-policy x -> -ERR CONFIG SET failed ...
        CONFIG GET maxmemory      -> ["maxmemory" "0"]
        CONFIG SET maxmemory 2GB  -> +OK
        CONFIG GET maxmemor?      -> ["maxmemory" "2147483648"]
        CONFIG SET nonsense 1     -> -ERR Unknown option or number of arguments ...
        SET k v
        INFO keyspace             -> "# Keyspace\\r\\ndb0:keys=1,expires=0,avg_ttl=0\\r\\n"
        INFO                      -> "# Server\\r\\nredis_version:7.0...role:master..."
    """)
