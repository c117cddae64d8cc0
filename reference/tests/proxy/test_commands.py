"""What each kind of command does through the proxy."""

import asyncio
import re

import pytest

from redquake_reference.proxy import Placement, Transactions
from redquake_reference.wire import encode_command
from reference.tests.durability.lab import address, simulated
from reference.tests.proxy.rig import add, key_on, keys_in, owner, start
from reference.tests.test_functions import LIBRARY

CROSS_SHARD = "-CROSSSLOT Keys in request don't hash to the same shard"
ABORTED = "-EXECABORT Transaction discarded because of previous errors."
BY_KEY = [each for each in Placement if each is not Placement.RANDOM]


@pytest.mark.parametrize("placement", BY_KEY)
@simulated
async def test_keys_spread_and_tagged_keys_stay_together(lab, placement):
    client = await start(lab, placement=placement)
    for n in range(300):
        await client(f"MSET key{n} {n} one{{tag{n}}} 1 {{tag{n}}}two 2")
        assert await client(f"RENAME one{{tag{n}}} {{tag{n}}}two") == "+OK"
        assert await client(f"PROXY LOCATE key{n}") == f'"{owner(lab, f"key{n}")}"'
    for shard in "abc":
        assert {owner(lab, key) for key in keys_in(lab, shard)} == {shard}
    assert await client("DBSIZE") == "600"


@simulated
async def test_the_longest_prefix_decides(lab):
    rules = {b"user:": "a", b"user:vip": "b", b"order:": "c"}
    await start(lab, placement=Placement.PREFIX, prefixes=rules)
    keys = ["user:1", "user:vip1", "order:1", "cart{user:1}", "order:{user}"]
    assert [owner(lab, key) for key in keys] == list("abcac")
    assert len({owner(lab, f"other:{n}") for n in range(20)}) == 1


@simulated
async def test_fan_out(lab):
    client = await start(lab)
    a, b, c = (key_on(lab, shard) for shard in "abc")
    assert await client.run(
        f"""MSET {a} 1 {b} 2 {a} 3 | MGET {b} {c} {a} {b} | EXISTS {a} {b} {a} {c}
        TOUCH {a} {b} | MSET {a} 4 {c} | UNLINK {a} {c} | DEL {a} {b} {b}"""
    ) == [
        *("+OK", '["2" nil "3" "2"]', "3", "2"),
        *("-ERR wrong number of arguments for 'mset' command", "1", "1"),
    ]


@pytest.mark.parametrize(
    "line",
    [
        *("MSETNX A 1 B 2", "RENAME A B", "LMOVE A B LEFT LEFT", "BLPOP A B 0", "WATCH A B"),
        *("SUNIONSTORE B A", "ZUNION 2 A B", "XREAD STREAMS A B 0 0", "SORT A STORE B"),
        *("SORT A BY w*", "SORT A GET *{A}", "SORT A GET {B}*", "SORT_RO A GET {*}"),
        "EVAL \"return redis.call('del', KEYS[1])\" 2 A B",
    ],
)
@simulated
async def test_any_other_command_across_shards_is_refused(lab, line):
    client = await start(lab)
    names = {"A": key_on(lab, "a"), "B": key_on(lab, "b")}
    await client(f"RPUSH {names['A']} 1")
    before = [lab.data(shard) for shard in "abc"]
    line = re.sub(r"\b[AB]\b", lambda found: names[found[0]], line)
    assert (await client(line)).startswith("-CROSSSLOT")
    assert [lab.data(shard) for shard in "abc"] == before


@simulated
async def test_sort_follows_patterns_under_its_own_tag(lab):
    client = await start(lab)
    await client.run("RPUSH {t} 1 2 | MSET {t}w1 9 {t}w2 8")
    assert await client("SORT {t} BY {t}w* GET # GET {t}w*") == '["2" "8" "1" "9"]'
    assert await client("SORT {t} BY nosort") == '["1" "2"]'


@pytest.mark.parametrize("seed", range(3))
@simulated
async def test_a_pipeline_keeps_the_order_of_replies_and_of_effects(lab, seed):
    client = await start(lab)
    written = []
    for shard in "abc":
        lab.nodes[shard].engine.record = lambda database, command: written.append(command[2])
    numbers = [b"%d" % n for n in range(300)]
    reader, writer = await asyncio.open_connection(*address("proxy"))
    keys = [b"key%d" % lab.random.randrange(20) for _ in numbers]
    writer.write(
        b"".join(
            encode_command([b"SET", key, n]) + encode_command([b"INCRBY", key, b"0"])
            for key, n in zip(keys, numbers, strict=True)
        )
    )
    replies = [await reader.readline() for _ in range(600)]
    assert replies == [line for n in numbers for line in (b"+OK\r\n", b":%b\r\n" % n)]
    assert written[::2] == numbers
    assert await client("PING") == "+PONG"


@simulated
async def test_a_transaction_stays_within_one_shard(lab):
    client = await start(lab)
    a, b = key_on(lab, "a"), key_on(lab, "b")
    assert (await client.run(f"MULTI | PING | INCR {a} | LPOP {a} | ECHO hi | EXEC"))[-1] == (
        '[+PONG 1 -WRONGTYPE Operation against a key holding the wrong kind of value "hi"]'
    )
    assert (await client.run(f"MULTI | INCR {a} | INCR {b} | EXEC"))[2:] == [CROSS_SHARD, ABORTED]
    assert (await client.run(f"MULTI | DEL {a} {b} | EXEC"))[1:] == [CROSS_SHARD, ABORTED]
    assert (await client.run(f"WATCH {a} | MULTI | INCR {b} | EXEC"))[2:] == [CROSS_SHARD, ABORTED]
    assert (await client.run(f"MULTI | INCR {a} | FLUSHALL | EXEC"))[-1] == ABORTED
    assert (await client.run(f"MULTI | INCR {a} | DISCARD | MULTI | INCR {b} | EXEC"))[-1] == "[1]"
    assert await client(f"GET {a}") == '"1"'


@pytest.mark.parametrize(
    ("setting", "shards", "is_allowed"),
    [
        (Transactions.REFUSED, "a", False),
        (Transactions.ONE_GROUP, "a", True),
        (Transactions.ONE_GROUP, "ab", False),
    ],
)
@simulated
async def test_the_stricter_transaction_settings(lab, setting, shards, is_allowed):
    client = await start(lab, shards, transactions=setting)
    for reply in await client.run("WATCH k | MULTI"):
        assert reply.startswith("+OK" if is_allowed else "-ERR the proxy does not support")


@simulated
async def test_no_part_of_a_refused_transaction_runs(lab):
    client = await start(lab, transactions=Transactions.REFUSED)
    pipelined = [client.send(line) for line in ("MULTI", "INCR k", "INCR k", "EXEC", "INCR k")]
    *refusals, counted = await asyncio.gather(*pipelined)
    assert ([each.code for each in refusals], counted) == (["ERR"] * 4, 1)
    assert (await client.run("MULTI | INCR k"))[-1] == "2"  # this client has seen the error


@simulated
async def test_watch_is_one_clients_own(lab):
    client = await start(lab)
    other = await lab.connect("proxy")
    await client("WATCH k")
    assert (await other.run("MULTI | INCR k | EXEC"))[-1] == "[1]"
    assert (await client.run("MULTI | INCR k | EXEC"))[-1] == "nil-array"
    await client.run("WATCH k | INCR k | UNWATCH")
    assert (await other.run("MULTI | INCR k | EXEC"))[-1] == "[3]"


@simulated
async def test_scripts_are_known_to_every_shard_even_a_new_one(lab):
    client = await start(lab, spares="d")
    shebang = await client(
        r'SCRIPT LOAD "#!lua flags=no-writes\nreturn redis.call(\"incr\", KEYS[1])"'
    )
    sha = await client("SCRIPT LOAD \"return redis.call('incr', KEYS[1])\"")
    await client.run(f"{add('d')} | PROXY REBALANCE")
    for shard in "abcd":
        assert await client(f"EVALSHA {sha} 1 {key_on(lab, shard)}") == "1"
    assert "Write commands are not allowed" in await client(f"EVALSHA {shebang} 1 k")
    await client("SCRIPT FLUSH")
    assert (await client.run(f"MULTI | EVALSHA {sha} 1 k | INCR k | EXEC"))[-1] == (
        "[-NOSCRIPT No matching script. Please use EVAL. 1]"
    )


@simulated
async def test_libraries_are_on_every_shard_even_a_new_one(lab):
    client = await start(lab, spares="d")
    assert await client(f"FUNCTION LOAD {LIBRARY}") == '"lib"'
    await client.run(f"{add('d')} | PROXY REBALANCE")
    for key in (key_on(lab, shard) for shard in "abcd"):
        assert await client(f"FCALL run 1 {key} INCR {key}") == "1"
    assert await client("FCALL run 0 PING") == "+PONG"
    assert "given no keys" in await client("FCALL run 0 SET k v")
    assert await client("FUNCTION DELETE lib") == "+OK"
    assert await client("FCALL run 0 PING") == "-ERR Function not found"
    assert [await lab.ask(shard, "FUNCTION LIST") for shard in "abcd"] == ["[]"] * 4


@simulated
async def test_a_script_without_keys_reaches_no_data(lab):
    client = await start(lab)
    assert await client('EVAL "return ARGV[1]" 0 hi') == '"hi"'
    assert "given no keys" in await client("EVAL \"return redis.call('set', 'k', 1)\" 0")
    assert lab.nodes["proxy"].front.databases[0].values == {}


@simulated
async def test_subscribers_hear_clients_transactions_and_scripts_once_each(lab):
    client = await start(lab)
    listener = await lab.connect("proxy")
    await listener("PSUBSCRIBE n*")
    assert await client("PUBLISH news 1") == "1"
    await client.run("MULTI | SET k v | PUBLISH news 2 | EXEC")
    await client("EVAL \"redis.call('publish', 'news', 3)\" 1 k")
    await asyncio.sleep(0.1)
    assert [message[-1] for message in listener.messages] == [b"1", b"2", b"3"]
    listener.link.close()
    await asyncio.sleep(0.1)
    assert await lab.ask("a", "PUBSUB NUMPAT") == "0"


@simulated
async def test_each_client_has_its_own_protocol(lab):
    old = await start(lab)
    new = await lab.connect("proxy")
    await new.run("HELLO 3 | HSET h f v | ZADD z 1.5 m")
    assert await new.run("HGETALL h | ZSCORE z m") == ['{"f" "v"}', "1.5"]
    assert await old.run("HGETALL h | ZSCORE z m") == ['["f" "v"]', '"1.5"']
    assert (await old.run("WATCH h | HELLO 3 | MULTI | HGETALL h | EXEC"))[-1] == '[{"f" "v"}]'


@pytest.mark.parametrize(
    "line",
    [
        *("SELECT 1", "MOVE k 1", "COPY k {k}2 DB 1", "SWAPDB 0 1", "CONFIG SET maxmemory 1"),
        *("SHUTDOWN", "WAIT 0 0", "CLIENT TRACKING on", "MIGRATE a 7000 k 0 0"),
    ],
)
@simulated
async def test_what_is_not_supported_says_so_and_the_connection_lives(lab, line):
    client = await start(lab)
    assert (await client(line)).startswith("-ERR the proxy does not support")
    assert await client("SELECT 0") == "+OK"


@simulated
async def test_a_password_guards_every_command(lab):
    client = await start(lab, password=b"secret")
    for reply in await client.run("GET k | MGET a b | PROXY SHARDS | KEYS * | SELECT 1"):
        assert reply.startswith("-NOAUTH")
    assert await client.run("AUTH secret | GET k") == ["+OK", "nil"]


@simulated
async def test_a_blocked_client_outwaits_the_timeout_and_holds_up_nobody(lab):
    client = await start(lab)
    waiter = await lab.connect("proxy")
    assert await waiter("BLPOP q 5") == "nil-array"
    popped = waiter.send("BLPOP q 0")
    await asyncio.sleep(10)
    await client("RPUSH q item")
    assert await popped == [b"q", b"item"]


@pytest.mark.parametrize("placement", [Placement.SLOTS, Placement.RANDOM])
@simulated
async def test_a_blocked_client_that_leaves_takes_nothing(lab, placement):
    client = await start(lab, placement=placement)
    waiter = await lab.connect("proxy")
    waiter.send("BLPOP q 0")
    await asyncio.sleep(0.11)
    waiter.link.close()
    await asyncio.sleep(0.01)
    await client("RPUSH q item")
    await asyncio.sleep(1)
    assert await client("LLEN q") == "1"


@simulated
async def test_a_queue_is_spread_at_random_and_drained_whole(lab):
    client = await start(lab, placement=Placement.RANDOM)
    for n in range(60):
        await client(f"RPUSH q {n}")
    assert [keys_in(lab, shard) for shard in "abc"] == [{"q"}] * 3
    assert await client.run("LLEN q | EXISTS q | DBSIZE") == ["60", "1", "1"]
    assert sorted([int(await client.send("LPOP q")) for _ in range(60)]) == list(range(60))
    assert await client.run("LPOP q | BLPOP q 0.1") == ["nil", "nil-array"]
    popped = (await lab.connect("proxy")).send("BRPOP other q 0")
    await asyncio.sleep(1)
    await client("RPUSH q late")
    assert await popped == [b"q", b"late"]
    assert "under random placement" in await client("SET k v")


@simulated
async def test_a_limited_user_reaches_no_other_key_through_a_shard(lab):
    client = await start(lab)
    await client.run("ACL SETUSER ann on >pw ~a +@all | AUTH ann pw")
    assert await client("SET a 1") == "+OK"
    assert (await client("MSET a 2 b 2")).startswith("-NOPERM")
    assert "denied" in await client("SORT a STORE a GET b*")
    assert "ACL rules limit" in await client("EVAL \"return redis.call('GET', 'b')\" 1 a")
    await client.run("MULTI | ACL WHOAMI | SORT a GET # | GET a")
    assert await client("EXEC") == (
        '["ann" -ERR GET option of SORT denied due to insufficient ACL permissions. "1"]'
    )
