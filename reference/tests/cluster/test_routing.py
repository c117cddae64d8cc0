"""Which node serves what. Keys `b` (3300) and `f` (3168) are on node a, and `x` (16287) on b."""

from random import Random

from redquake_reference.engine import COMMANDS
from redquake_reference.engine.table import NO_KEYS
from redquake_reference.wire import Error

CROSSSLOT = "-CROSSSLOT Keys in request don't hash to the same slot"
TRYAGAIN = "-TRYAGAIN Multiple keys request during rehashing of slot"
NOT_LOCAL = "-ERR Script attempted to access a non local key in a cluster node ..."
BEGIN_MOVE = """
    b: CLUSTER SETSLOT 3300 IMPORTING $a -> +OK
    a: CLUSTER SETSLOT 3300 MIGRATING $b -> +OK
"""


def test_a_node_serves_only_its_own_slots(trio):
    trio.play(f"""
        a: SET b 1               -> +OK
        a: GET x                 -> -MOVED 16287 @b
        b: GET b                 -> -MOVED 3300 @a
        a: MGET b {{b}}2         -> ["1" nil]
        a: MGET b f              -> {CROSSSLOT}
        a: MGET x b              -> {CROSSSLOT}
        a: OBJECT ENCODING x     -> -MOVED 16287 @b
        a: SPUBLISH x hello      -> -MOVED 16287 @b
        a: PUBLISH x hello       -> 0
        a: ZUNION 3 x b          -> -ERR syntax error
        a: HELLO                 -> [... "mode" "cluster" "role" "master" ...]
        a: INFO cluster          -> "# Cluster\\r\\ncluster_enabled:1\\r\\n"
        a: CONFIG GET cluster-enabled -> ["cluster-enabled" "yes"]
    """)


def test_what_a_cluster_refuses(trio):
    trio.play("""
        a: SELECT 0              -> +OK
        a: SELECT 99             -> -ERR SELECT is not allowed in cluster mode
        a: MOVE b 0              -> -ERR MOVE is not allowed in cluster mode
        a: SWAPDB 0 0            -> -ERR SWAPDB is not allowed in cluster mode
        a: COPY b {b}2 DB 0      -> 0
        a: COPY b {b}2 DB 1      -> -ERR Copying to another database is not allowed in cluster mode
        a: SORT b BY nothing     -> []
        a: SORT b BY {b}*        -> -ERR BY option of SORT denied in Cluster mode.
        a: SORT b GET #          -> -ERR GET option of SORT denied in Cluster mode.
        a: REPLICAOF NO ONE      -> -ERR REPLICAOF not allowed in cluster mode.
    """)


def test_a_plain_server_is_no_cluster(transcript):
    for line in ("CLUSTER INFO", "ASKING", "READONLY", "READWRITE"):
        transcript(f"{line} -> -ERR This instance has cluster support disabled")


def test_a_transaction_is_routed_as_it_is_queued_and_again_as_a_whole(trio):
    trio.play(f"""
        a: MULTI    -> +OK
        a: GET x    -> -MOVED 16287 @b
        a: EXEC     -> -EXECABORT Transaction discarded because of previous errors.
        a: MULTI    -> +OK
        a: SET b 1  -> +QUEUED
        a: GET f    -> +QUEUED
        a: GET x    -> -MOVED 16287 @b
        a: EXEC     -> {CROSSSLOT}
        a: GET b    -> nil
        a: WATCH b  -> +OK
        a2: SET b 1 -> +OK
        a: MULTI    -> +OK
        a: GET b    -> +QUEUED
        a: GET f    -> +QUEUED
        a: EXEC     -> nil-array
    """)


def test_the_source_of_a_move_serves_the_keys_that_it_has(trio):
    trio.play(f"""
        a: MSET b 1 {{b}}2 2     -> +OK
        a2: MULTI                -> +OK
        a2: INCR b               -> +QUEUED
        {BEGIN_MOVE}
        a: MGET b {{b}}2         -> ["1" "2"]
        a: SET {{b}}new 1        -> -ASK 3300 @b
        a: MGET b {{b}}new       -> {TRYAGAIN}
        a: SPUBLISH {{b}}new hi  -> 0
        a: EVAL "return redis.call('GET', '{{b}}new')" 1 b -> {NOT_LOCAL}
        a: MIGRATE 127.0.0.1 %b b 0 30000 -> +OK
        a: MIGRATE 127.0.0.1 %b b 0 30000 -> +NOKEY
        a: GET b                 -> -ASK 3300 @b
        a2: EXEC                 -> -ASK 3300 @b
        a2: PING                 -> +PONG
        a: CLUSTER NODES         -> "...myself,master ... [3300->-$b]..."
    """)


def test_the_target_of_a_move_serves_those_who_ask(trio):
    trio.play(f"""
        {BEGIN_MOVE}
        b: ASKING            -> +OK
        b: SET b 1           -> +OK
        b: GET b             -> -MOVED 3300 @a
        b: ASKING            -> +OK
        b: NONSENSE          -> -ERR unknown command ...
        b: GET b             -> -MOVED 3300 @a
        b: ASKING            -> +OK
        b: MGET b {{b}}2     -> {TRYAGAIN}
        b: ASKING            -> +OK
        b: MULTI             -> +OK
        b: DEL b             -> +QUEUED
        b: GET b             -> +QUEUED
        b: EXEC              -> [1 nil]
        b: MULTI             -> +OK
        b: ASKING            -> +QUEUED
        b: EXEC              -> [+OK]
        b: GET b             -> -MOVED 3300 @a
        b: ASKING            -> +OK
        b: EVAL "return redis.call('GET', KEYS[1])" 1 b -> nil
        b: CLUSTER NODES     -> "...myself,master ... [3300-<-$a]..."
    """)


def test_when_a_slot_leaves_so_do_its_waiters_and_listeners(trio):
    """The slot of `c` is 7365. No other test uses it."""
    trio.play("""
        a: SET c 1 EX 1000                   -> +OK
        a2: BLPOP {c}list 0
        a3: SSUBSCRIBE c                     -> ["ssubscribe" "c" 1]
        a4: MULTI                            -> +OK
        a4: INCR c                           -> +QUEUED
        b: CLUSTER SETSLOT 7365 IMPORTING $a -> +OK
        a: CLUSTER SETSLOT 7365 MIGRATING $b -> +OK
        a: CLUSTER GETKEYSINSLOT 7365 10     -> ["c"]
        a: CLUSTER SETSLOT 7365 NODE $b      -> -ERR Can't assign hashslot 7365 to a different ...
        a: MIGRATE 127.0.0.1 %b "" 0 30000 KEYS c {c}none -> +OK
        a: CLUSTER COUNTKEYSINSLOT 7365      -> 0
        b: CLUSTER SETSLOT 7365 NODE $b      -> +OK
        a: CLUSTER SETSLOT 7365 NODE $b      -> +OK
        a2: -> -MOVED 7365 @b
        a3: -> ["sunsubscribe" "c" 0]
        a4: EXEC                             -> -MOVED 7365 @b
        b: PERSIST c                         -> 1
    """)


def test_a_replica_serves_reads_to_those_who_accept_it(trio):
    trio.play("""
        a: SET b 1      -> +OK
        a: WAIT 1 0     -> 1
        r: GET b        -> -MOVED 3300 @a
        r: READONLY     -> +OK
        r: GET b        -> "1"
        r: GET x        -> -MOVED 16287 @b
        r: SET b 2      -> -MOVED 3300 @a
        r: FLUSHALL     -> -READONLY ...
        r: EVAL "#!lua\\nreturn 1" 1 b                  -> -MOVED 3300 @a
        r: EVAL "#!lua flags=no-writes\\nreturn 1" 1 b  -> 1
        r: EVAL "return redis.call('DEL', 'b')" 1 b     -> -READONLY ...
        r: READWRITE    -> +OK
        r: GET b        -> -MOVED 3300 @a
    """)


def test_scripts(trio):
    two_slots = "-ERR Script attempted to access keys that do not hash to the same slot ..."
    get_f = "return redis.call('GET', 'f')"
    trio.play(f"""
        a: EVAL "return 1" 2 b f                       -> {CROSSSLOT}
        a: EVAL "return redis.call('GET', 'x')" 0      -> {NOT_LOCAL}
        a: EVAL "{get_f}" 1 b                          -> nil
        a: EVAL "#!lua\\n{get_f}" 0                    -> nil
        a: EVAL "#!lua\\n{get_f}" 1 b                  -> {two_slots}
        a: EVAL "#!lua\\nredis.call('GET', 'b') {get_f}" 0         -> {two_slots}
        a: EVAL "#!lua flags=allow-cross-slot-keys\\n{get_f}" 1 b  -> nil
        a: EVAL "#!lua flags=no-cluster\\nreturn 1" 0  -> -ERR Can not run script on cluster, ...
        a: EVAL "return redis.call('CLUSTER', 'KEYSLOT', 'b')" 0   -> 3300
    """)


def test_a_message_reaches_every_node_once_and_a_sharded_one_its_shard(trio):
    trio.play("""
        b2: SUBSCRIBE news   -> ["subscribe" "news" 1]
        r2: SUBSCRIBE news   -> ["subscribe" "news" 1]
        r2: SSUBSCRIBE b     -> ["ssubscribe" "b" 1]
        r2: GET x            -> -MOVED 16287 @b
        a: PUBLISH news one  -> 0
        a: SPUBLISH b two    -> 0
        a: WAIT 1 0          -> 1
        a: PUBLISH news end  -> 0
        r2: -> ["message" "news" "one"]
        r2: -> ["smessage" "b" "two"]
        r2: -> ["message" "news" "end"]
        b2: -> ["message" "news" "one"]
        b2: -> ["message" "news" "end"]
    """)


def test_slots_are_those_of_redis(bundled_trio, redis_trio):
    random = Random(0)
    alphabets = [b"{}a", b"{}ab\0\xff\r\n ", bytes(range(256))]
    keys = [bytes(random.choices(random.choice(alphabets), k=n % 14)) for n in range(10_000)]

    def slots(trio):
        with trio.borrowed():
            for key in keys:
                trio.peer("a").send(b"CLUSTER", b"KEYSLOT", key)
            return [trio.peer("a").read() for _ in keys]

    assert slots(bundled_trio) == slots(redis_trio)


def random_command(random):
    """Any command with keys, well formed or not."""
    entries = [each for top in COMMANDS.values() for each in (top, *top.subcommands.values())]
    with_keys = [each for each in entries if each.key_positions != NO_KEYS and "." not in each.name]
    intricate = [each for each in with_keys if not hasattr(each.key_positions, "step")]
    entry = random.choice(random.choice([with_keys, intricate]))
    words = b"b b b {b}gone {b}gone f x 0 1 1 2 2 02 2x -1 STORE STREAMS COUNT BY KEYS AUTH".split()
    count = abs(entry.arity) - entry.name_words + (random.randrange(5) if entry.arity < 0 else 0)
    return [*entry.name.encode().split(), *random.choices([b"", *words], k=count)]


def test_any_command_is_routed_as_redis_routes_it(bundled_trio, redis_trio):
    """Each is only queued, so nothing runs."""
    random = Random(0)
    cases = [
        (random.choice("aabr"), random.choice([b"ASKING", b"READONLY", b"READWRITE"]), command)
        for command in (random_command(random) for _ in range(3000))
        if command[0] != b"WATCH"
    ]

    def outcomes(trio):
        with trio.borrowed():
            trio.play(f"a: SET b 1 -> +OK {BEGIN_MOVE} b: ASKING -> +OK \n b: SET b 1 -> +OK")
            for name, prelude, command in cases:
                for words in ([prelude], [b"MULTI"], command, [b"DISCARD"]):
                    trio.peer(name).send(*words)
            for name, _, _ in cases:
                reply = [trio.peer(name).read() for _ in range(4)][2]
                yield reply.message.partition(" 127")[0] if isinstance(reply, Error) else "QUEUED"

    ours, real = list(outcomes(bundled_trio)), list(outcomes(redis_trio))
    assert [each for each in zip(cases, ours, real, strict=True) if each[1] != each[2]] == []
    assert {each.split()[0] for each in ours} >= {"QUEUED", "MOVED", "ASK", "TRYAGAIN", "CROSSSLOT"}
