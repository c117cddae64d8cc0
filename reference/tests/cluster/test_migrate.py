"""MIGRATE between plain servers."""

import asyncio
import socket

import pytest

from reference.tests.durability.lab import EVERYTHING, PORT, contents, simulated


@pytest.fixture(params=["start_bundled", "start_redis"])
def two_servers(request, connect):
    start = request.getfixturevalue(request.param)
    source, target = start(), start("--requirepass", "secret")
    target_peer = connect(target)
    target_peer.call("AUTH secret")
    return connect(source).call, target_peer.call, f"MIGRATE 127.0.0.1 {target}"


def test_options_and_failures(two_servers):
    source, target, migrate = two_servers
    refused = "-ERR Target instance replied with error: "
    source("MSET a 1 b 2 c 3")
    source("PEXPIRE a 1000000")
    assert source(f"{migrate} a 0 30000").startswith(refused + "NOAUTH")
    assert source(f"{migrate} a 0 30000 AUTH wrong").startswith(refused + "WRONGPASS")
    assert source(f"{migrate} a 0 30000 COPY AUTH2 default secret") == "+OK"
    assert 900_000 < int(target("PTTL a")) <= 1_000_000

    assert source(f'{migrate} "" 0 30000 AUTH secret KEYS a b none').startswith(refused + "BUSYKEY")
    assert (source("MGET a b"), target("MGET a b")) == ('["1" nil]', '["1" "2"]')
    assert source(f"{migrate} a 0 30000 REPLACE AUTH secret") == "+OK"
    assert source(f"{migrate} a 0 30000") == "+NOKEY"
    assert source(f"{migrate} c 0 30000 KEYS c").startswith("-ERR When using MIGRATE KEYS")
    assert source(f"{migrate} c 0 30000 AUTH") == "-ERR syntax error"
    assert source(f"{migrate} c 5 30000 AUTH secret") == "+OK"
    assert (target("SELECT 5"), target("GET c"), target("TTL c")) == ("+OK", '"3"', "-1")

    source("SET d 4")
    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        to_other = f"MIGRATE 127.0.0.1 {other.getsockname()[1]} d 0 200"
        assert source(to_other) == "-IOERR error or timeout writing to target instance"
        other.listen()
        assert source(to_other) == "-IOERR error or timeout reading to target instance"
    assert source("GET d") == '"4"'


@simulated
async def test_every_type_moves_and_both_sides_keep_it_so(lab):
    source = await lab.server("source")
    await lab.server("target")
    await lab.server("replica", follows="source")
    caller = await lab.connect("source")
    await caller.run(EVERYTHING)
    before = contents(source.engine)
    keys = " ".join(key.decode() for number, key in before if number == 0)
    assert await caller.run(f'MIGRATE target {PORT} "" 0 1000 KEYS {keys} | WAIT 1 0') == [
        "+OK",
        "1",
    ]
    for name in ("source", "target"):
        lab.lose_power(name)
        await lab.start(name)
    left = {place: held for place, held in before.items() if place[0] != 0}
    assert lab.data("source") == lab.data("replica") == left
    assert lab.data("target").keys() == before.keys() - left.keys()
    for place, (value, deadline_ms) in lab.data("target").items():
        assert (value, deadline_ms) == (before[place][0], pytest.approx(before[place][1], abs=20))


@simulated
async def test_the_source_serves_nothing_meanwhile_even_if_the_caller_leaves(lab):
    await lab.server("source")
    await lab.server("target")
    mover, writer = await lab.connect("source"), await lab.connect("source")
    await mover("SET n 5")
    lab.isolate("target")
    mover.send(f"MIGRATE target {PORT} n 0 60000")
    await asyncio.sleep(0.1)
    mover.link.close()
    increment = writer.send("INCR n")
    await asyncio.sleep(1)
    assert not increment.done()
    lab.heal()
    assert (await increment, await lab.ask("target", "GET n")) == (1, '"5"')


@simulated
async def test_a_link_that_the_target_has_dropped_is_made_again(lab):
    await lab.server("source")
    await lab.server("target")
    for key in "ab":
        await lab.ask("source", f"SET {key} 1")
        assert await lab.ask("source", f"MIGRATE target {PORT} {key} 0 1000") == "+OK"
        lab.crash("target")
        await lab.start("target")
    assert await lab.ask("target", "DBSIZE") == "2"


def test_it_is_refused_where_nothing_may_wait(call):
    call("SET k v")
    call("MULTI")
    call("MIGRATE target 1 k 0 1000")
    assert call("EXEC") == "[-ERR this server cannot MIGRATE inside a transaction or a script]"
