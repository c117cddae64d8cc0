"""Slots that move with their keys."""

import asyncio
import shutil
from contextlib import closing

import pytest

from redquake_core.errors import UsageError
from redquake_reference.proxy import Placement, Proxy, Settings, ShardSpec
from redquake_reference.proxy.layout import Layout
from redquake_reference.proxy.slot_table import SlotTable
from redquake_reference.slots import key_slot
from redquake_reference.storage import RealDisk
from redquake_reference.wire import Error
from reference.tests.durability.lab import EVERYTHING, address, simulated
from reference.tests.proxy.rig import add, delay_next, key_on, keys_in, owner, start
from tests.serving import KEPT_FOLDERS

ALL_TO_B = "PROXY MOVE 0 16383 b"


async def fill(client, count):
    values = {f"key{n}": b"%d" % n for n in range(count)}
    await client("MSET " + " ".join(f"{key} {value.decode()}" for key, value in values.items()))
    return values


async def read(client, keys):
    return dict(zip(keys, await client.send("MGET " + " ".join(keys)), strict=True))


@pytest.mark.parametrize(
    ("placement", "least", "most"),
    [(Placement.MODULO, 0.7, 0.8), (Placement.KETAMA, 0.15, 0.35), (Placement.SLOTS, 0, 0)],
)
@simulated
async def test_the_share_of_keys_lost_by_a_fourth_shard(lab, placement, least, most):
    client = await start(lab, spares="d", placement=placement)
    values = await fill(client, 2000)
    await client.run(f"{add('d')} | PROXY REBALANCE")
    found = await read(client, values)
    assert least <= list(found.values()).count(None) / 2000 <= most
    assert await client("DBSIZE") == str(sum(each is not None for each in found.values()))


@simulated
async def test_every_type_moves_with_its_exact_deadline(lab):
    client = await start(lab, "a", spares="b")
    await client.run(EVERYTHING)
    before = lab.data("a")
    assert await client.run(f"{add('b')} | PROXY REMOVE a") == ["+OK", "+OK"]
    assert (lab.data("a"), lab.data("b")) == ({}, before)
    assert await client("PROXY SHARDS") == '[["b" "b:7000" [[0 16383]]]]'


@pytest.mark.parametrize("lead_ms", [3_600_000, -3_600_000])
@simulated
async def test_a_key_keeps_its_time_left_where_clocks_differ(lab, lead_ms):
    client = await start(lab, "ab")
    clock_ms = lab.hosts["b"].wall_clock_ms
    lab.hosts["b"].wall_clock_ms = lambda: clock_ms() + lead_ms
    key = key_on(lab, "a")
    await client.run(f"SET {key} v EX 100 | {ALL_TO_B}")
    assert await client(f"TTL {key}") == "100"


@simulated
async def test_a_move_touches_only_the_slots_asked_for(lab):
    client = await start(lab, "ab")
    values = await fill(client, 300)
    before = keys_in(lab, "a"), keys_in(lab, "b")
    await client("PROXY MOVE 1000 2999 b")
    moved = {key for key in values if 1000 <= key_slot(key.encode()) <= 2999}
    assert moved
    assert (keys_in(lab, "a"), keys_in(lab, "b")) == (before[0] - moved, before[1] | moved)


@simulated
async def test_a_move_neither_overwrites_nor_reveals_the_targets_own_keys(lab):
    client = await start(lab, "ab")
    key = key_on(lab, "a")
    await lab.ask("b", f"SET {key} theirs")
    assert "shard b has keys of its own" in await client(ALL_TO_B)
    await asyncio.sleep(5)
    assert (await client(f"GET {key}"), await lab.ask("b", f"GET {key}")) == ("nil", '"theirs"')


@simulated
async def test_one_server_under_two_names_is_not_moved_onto_itself(lab):
    client = await start(lab, "ab")
    lab.nodes["b"].engine.run_id = lab.nodes["a"].engine.run_id
    assert "are the same server" in await client(ALL_TO_B)


@simulated
async def test_a_server_is_not_added_twice_though_another_shard_is_away(lab):
    client = await start(lab, "ab", spares="cd")
    lab.nodes["c"].engine.run_id = lab.nodes["b"].engine.run_id
    lab.nodes["a"].close()
    assert "that server is already shard b" in await client(add("c"))
    assert await client(add("d")) == "+OK"


@simulated
async def test_the_keys_of_a_shard_with_no_slot_are_not_counted(lab):
    client = await start(lab, "a", spares="b")
    await lab.ask("b", "SET theirs 1")
    await client.run(f"SET ours 1 | {add('b')}")
    assert await client("DBSIZE") == "1"


@pytest.mark.parametrize("seed", range(4))
@simulated
async def test_moves_that_fail_anywhere_lose_nothing_and_bring_nothing_back(lab, seed):
    """Each client owns a key, so it knows every value that the key may have."""
    admin = await start(lab)
    random, checked = lab.random, []
    serving = asyncio.Event()  # clients rest while a timeout runs out, which saves time
    serving.set()
    values = await fill(admin, 100)

    async def use(key):
        allowed = {None}
        while await serving.wait():
            client, value = await lab.connect("proxy"), b"%d" % random.randrange(10**9)
            line, value = random.choice(
                [
                    (f"SET {key} {value.decode()}", value),
                    (f"DEL {key}", None),
                    (f"EVAL \"redis.call('set', '{key}', ARGV[1])\" 1 {key}x {int(value)}", value),
                ]
            )
            reply = await client.send(line)
            if not isinstance(reply, Error):
                allowed = {value}
            elif reply.code != "SHARDDOWN":
                allowed.add(value)
            await asyncio.sleep(random.choice([0, 0.02]))
            if not isinstance(seen := await client.send(f"GET {key}"), Error):
                checked.append(seen in allowed)
                allowed = {seen}
            client.link.close()

    users = [asyncio.create_task(use(f"{{user{n}}}")) for n in range(4)]
    for _ in range(6):
        moving = admin.send(f"PROXY MOVE 0 16383 {random.choice('abc')}")
        await asyncio.sleep(random.uniform(0, 0.05))
        victim = random.choice("abc")
        if random.random() < 0.5:
            lab.crash(victim)
            await lab.start(victim)
        else:
            lab.isolate(victim)
            serving.clear()
            await asyncio.sleep(1.1)
            serving.set()
            lab.heal()
        await moving
    assert await admin("PROXY REBALANCE") == "+OK"
    await asyncio.sleep(0.05)
    for user in users:
        assert user.cancel()
    assert len(checked) > 20 and all(checked)
    assert await read(admin, values) == values
    await asyncio.sleep(3)
    for shard in "abc":
        assert {owner(lab, key) for key in keys_in(lab, shard)} == {shard}


@pytest.mark.parametrize("delay_ms", range(2, 50, 5))
@simulated
async def test_a_proxy_that_loses_power_in_a_move_starts_again_whole(lab, delay_ms):
    client = await start(lab, "ab")
    values = await fill(client, 200)
    client.send(ALL_TO_B)
    await asyncio.sleep(delay_ms / 1000)
    lab.lose_power("proxy")
    await lab.start("proxy")
    client = await lab.connect("proxy")
    assert await read(client, values) == values
    assert await client("DBSIZE") == "200"
    await client("DEL " + " ".join(values))
    assert await client.run(f"PROXY MOVE 0 16383 a | KEYS * | {ALL_TO_B}") == ["+OK", "[]", "+OK"]
    assert lab.data("a") == lab.data("b") == {}


@pytest.mark.parametrize(
    "write",
    ["INCR {t}n", "EVAL \"return redis.call('incr', '{t}n')\" 1 {t}"],
    ids=["declared", "under the tag of a script's key"],
)
@simulated
async def test_what_is_written_during_a_move_moves_too(lab, write):
    client = await start(lab, "a", spares="b")
    await client.run(f"{add('b')} | SET {{t}}n 0")
    await fill(client, 300)
    moving, count = (await lab.connect("proxy")).send(ALL_TO_B), 0
    while not moving.done():
        count += 1
        assert await client(write) == str(count)
    assert (owner(lab, "t"), await client("GET {t}n")) == ("b", f'"{count}"')


@simulated
async def test_a_move_waits_for_a_command_in_flight(lab):
    client = await start(lab, "a", spares="b")
    await client(add("b"))
    delay_next(lab, "INCR", 0.5)
    counted = client.send("INCR n")
    assert await lab.ask("proxy", ALL_TO_B) == "+OK"
    assert (await counted, await client("GET n")) == (1, '"1"')


@simulated
async def test_a_late_copy_from_a_failed_move_never_lands(lab):
    client = await start(lab, "ab")
    delay_next(lab, "RESTORE", 3)
    key = key_on(lab, "a")
    await client(f"SET {key} old")
    assert (await client(ALL_TO_B)).startswith("-ERR slots stay on a and did not move to b")
    assert await client.run(f"DEL {key} | {ALL_TO_B}") == ["1", "+OK"]
    await asyncio.sleep(3)
    assert await client(f"GET {key}") == "nil"


@simulated
async def test_clients_are_served_while_keys_are_copied_and_see_no_copy(lab):
    client = await start(lab, "ab")
    values = await fill(client, 1000)
    moving = (await lab.connect("proxy")).send(ALL_TO_B)
    while keys_in(lab, "a").isdisjoint(keys_in(lab, "b")):
        await asyncio.sleep(0.001)
    assert await read(client, values) == values
    assert sorted(await client.send("KEYS *")) == sorted(key.encode() for key in values)
    assert not moving.done()
    await client("FLUSHALL")
    assert await moving == b"OK"
    assert lab.data("a") == lab.data("b") == {}


@pytest.mark.parametrize(
    ("blocking", "waking", "reply"),
    [
        ("BLPOP {t} 0", "RPUSH {t} x", '["{t}" "x"]'),
        ("BLMPOP 9 1 {t} LEFT", "RPUSH {t} x", '["{t}" ["x"]]'),
        (
            "XREAD COUNT 9 BLOCK 9000 STREAMS {t}s $",
            "XADD {t}s 2 f v",
            '[["{t}s" [["2-0" ["f" "v"]]]]]',
        ),
    ],
)
@simulated
async def test_a_blocked_client_follows_its_key(lab, blocking, waking, reply):
    client = await start(lab, "a", spares="b")
    await client.run(f"{add('b')} | XADD {{t}}s 1 f v")
    blocked = asyncio.create_task((await lab.connect("proxy"))(blocking))
    await asyncio.sleep(1.5)
    await asyncio.gather(client.send(ALL_TO_B), client.send(waking))
    assert await blocked == reply


@simulated
async def test_a_move_neither_ends_a_wait_early_nor_lengthens_it(lab):
    client = await start(lab, "a", spares="b")
    blocked = (await lab.connect("proxy")).send("BLPOP q 3")
    await asyncio.sleep(2)
    await client.run(f"{add('b')} | {ALL_TO_B}")
    await asyncio.sleep(0.9)
    assert not blocked.done()
    await asyncio.sleep(0.2)
    assert blocked.done()


@simulated
async def test_transactions_across_a_move(lab):
    client = await start(lab, "ab")
    admin = await lab.connect("proxy")
    one, two = key_on(lab, "a", "one"), key_on(lab, "a", "two")
    await client.run(f"MULTI | INCR {one}")
    await admin(ALL_TO_B)
    assert await client("EXEC") == "[1]"

    await client(f"WATCH {two}")
    await admin.run(f"PROXY MOVE 0 16383 a | SET {two} 1 | DEL {two} | {ALL_TO_B}")
    assert (await client.run(f"MULTI | INCR {two} | EXEC"))[-1] == "nil-array"

    await client.run(f"MULTI | INCR {one} | INCR {two}")
    await admin("PROXY MOVE {0} {0} a".format(key_slot(two.encode())))
    assert (await client("EXEC")).startswith("-EXECABORT")
    assert await client(f"MGET {one} {two}") == '["1" nil]'


@simulated
async def test_a_scan_across_a_move_misses_nothing(lab):
    client = await start(lab)
    values = await fill(client, 600)
    cursor, seen, pages = b"0", set(), 0
    while cursor != b"0" or not pages:
        cursor, keys = await client.send(f"SCAN {int(cursor)} COUNT 100")
        seen.update(keys)
        if (pages := pages + 1) == 4:
            await client("PROXY MOVE 0 16383 a")
    assert seen == {key.encode() for key in values}


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("PROXY MOVE 5 4 a", "slots go from 0 to 16383"),
        ("PROXY MOVE 0 16384 a", "slots go from 0 to 16383"),
        ("PROXY MOVE 0 1 z", "no shard is called 'z'"),
        ("PROXY REMOVE a", "the last shard"),
        ("PROXY ADD z a 7000", "shard a is already at a:7000"),
        ("PROXY ADD z a 1", "cannot be reached"),
        ("PROXY ADD z proxy 7000", "the proxy's own address"),
        ('PROXY ADD "z z" b 7000', "a shard's name"),
    ],
)
@simulated
async def test_wrong_use_changes_nothing(lab, line, complaint):
    client = await start(lab, "a")
    assert complaint in await client(line)
    assert await client("PROXY SHARDS") == '[["a" "a:7000" [[0 16383]]]]'


@simulated
async def test_the_kept_table_outranks_the_arguments_or_refuses_them(lab):
    client = await start(lab, "ab", spares="c")
    await client.run(f"{add('c')} | PROXY REMOVE a")
    table = await client("PROXY SHARDS")
    lab.crash("proxy")
    await lab.start("proxy")
    assert await lab.ask("proxy", "PROXY SHARDS") == table
    host = lab.hosts["proxy"]
    with pytest.raises(UsageError, match="have slots placement"):
        Proxy(host, [ShardSpec("b", address("b"))], Settings(Placement.KETAMA), host.disk)
    with pytest.raises(UsageError, match="use PROXY ADD"):
        Proxy(host, [ShardSpec("z", address("z"))], Settings(), host.disk)


def test_a_folder_of_format_1_still_opens(tmp_path):
    shutil.copytree(KEPT_FOLDERS / "proxy", tmp_path, dirs_exist_ok=True)
    with closing(RealDisk(tmp_path)) as disk:
        layout = Layout("new", [ShardSpec("a", address("a"))], Settings(), disk)
    assert layout.shards["c"] == ShardSpec("c", ("c", 7002), b"user", b"sample")
    assert layout.slots.runs() == [("c", 100), ("a", 8092), ("b", 8192)]
    assert layout.leftovers == {"a": set(range(100))}


@pytest.mark.parametrize("count", [1, 2, 3, 7, 100])
def test_a_rebalance_moves_only_the_newcomers_share(count):
    names = [f"s{n}" for n in range(count + 1)]
    table = SlotTable.split(names[:-1])
    ((taker, slots),) = table.plan(names, givers=names)
    assert (taker, len(slots)) == (names[-1], 16384 // len(names))
    table.assign(slots, taker)
    assert table.plan(names, givers=names) == []
