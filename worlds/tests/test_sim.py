import asyncio
import contextlib
import socket

import pytest

from redquake_core.steps import ClientCrash, Delay, Partition, Pause, Reset, Trigger
from redquake_worlds.net.scheduler import SimulationError
from redquake_worlds.systems import SINGLE
from worlds.tests.harness import Rig

PING = b"*1\r\n$4\r\nPING\r\n"


def pinger(rig, count=20):
    async def ping():
        reader, writer = await asyncio.open_connection(*rig.address)
        times_ms = []
        for _ in range(count):
            writer.write(PING)
            assert await reader.readline() == b"+PONG\r\n"
            times_ms.append(rig.now_ms)
        writer.close()
        return times_ms

    return ping


def ping_times(seed, clients=1):
    rig = Rig(seed)
    return rig.run(*[pinger(rig)] * clients)[0]


def test_time_is_virtual():
    rig = Rig()

    async def sleep_a_day():
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(86_400):
                await asyncio.Event().wait()
        return rig.now_ms

    assert rig.run(sleep_a_day, seconds=90_000) == [pytest.approx(86_400_000)]


def test_the_seed_decides_the_timing():
    assert ping_times(seed=1) == ping_times(seed=1) != ping_times(seed=2)


def test_traffic_on_one_link_shifts_no_other():
    assert ping_times(seed=1, clients=3) == ping_times(seed=1, clients=1)


def test_hosts_draw_different_random_numbers():
    world = Rig().world
    assert world.add_client("a").random.random() != world.add_client("b").random.random()


def test_overlapping_pauses_end_with_the_last():
    rig = Rig()
    pauses = [Pause(host="client-0", duration_ms=length) for length in (3000, 1000)]
    (times_ms,) = rig.run(pinger(rig, count=1), faults=pauses)
    assert 3000 < times_ms[0] < 3010


def test_a_partition_holds_up_connecting():
    rig = Rig()
    (times_ms,) = rig.run(pinger(rig, count=1), faults=[Partition(host="server", duration_ms=900)])
    assert 900 < times_ms[0] < 910


def test_a_port_that_nobody_listens_on_refuses():
    rig = Rig()

    async def knock():
        await asyncio.open_connection(rig.address[0], 1)

    with pytest.raises(ConnectionRefusedError):
        rig.run(knock)


def test_a_delay_splits_a_reply_at_the_chosen_byte():
    rig = Rig()

    async def read_in_pieces():
        reader, writer = await asyncio.open_connection(*rig.address)
        writer.write(PING)
        pieces = [await reader.read(99), await reader.read(99)]
        writer.close()
        return pieces

    split = Delay(host="client-0", trigger=Trigger(when="after"), duration_ms=10, split_at=3)
    assert rig.run(read_in_pieces, faults=[split]) == [[b"+PO", b"NG\r\n"]]


@pytest.mark.parametrize(
    "faults",
    [
        [Pause(host="client-0", trigger=Trigger(command="GET"), duration_ms=5)],
        [Reset(host="client-0")],
        [ClientCrash(host="client-0"), Pause(host="client-0", duration_ms=5)],
    ],
    ids=["its trigger never comes", "there is no connection", "its host is gone"],
)
def test_a_fault_that_cannot_strike_is_not_reported(faults):
    rig = Rig()
    rig.run(pinger(rig), faults=faults)
    assert faults[-1].kind not in rig.began


def test_healing_waits_for_held_bytes_and_forgets_waiting_faults():
    rig = Rig()
    replies = []

    async def ping():
        replies.extend(await pinger(rig, count=1)())

    async def direct():
        rig.address = (await rig.world.start(SINGLE))["server"]
        rig.world.add_client("client-0").spawn(ping())
        rig.world.add_client("client-1")
        rig.world.inject(Delay(host="client-0", trigger=Trigger(when="after"), duration_ms=4000))
        rig.world.inject(ClientCrash(host="server", trigger=Trigger(skip=1)))
        await asyncio.sleep(1)
        await rig.world.heal()
        assert len(replies) == 1
        rig.world.add_client("client-2").spawn(ping())
        await asyncio.sleep(1)

    rig.world.run(direct())
    assert (len(replies), rig.began, rig.ended) == (2, ["delay"], ["delay"])


def test_an_error_on_any_host_ends_the_run_and_leaves_no_loop():
    async def fail():
        raise LookupError("mine")

    with pytest.raises(LookupError, match="mine"):
        Rig().run(fail)
    with pytest.raises(RuntimeError, match="no running event loop"):
        asyncio.get_running_loop()


def test_waiting_for_ever_is_an_error_and_no_hang():
    async def direct():
        await asyncio.Event().wait()

    with pytest.raises(SimulationError, match="nothing is left that could wake"):
        Rig().world.run(direct())


async def dial_by_loop(address):
    await asyncio.open_connection(*address)


async def dial_by_socket(address):
    with socket.socket() as real:
        real.connect(address)


@pytest.mark.parametrize("dial", [dial_by_loop, dial_by_socket])
def test_simulated_code_reaches_no_real_socket(dial):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        ours.setblocking(False)
        with pytest.raises(SimulationError, match="client-0 tried to"):
            Rig().run(lambda: dial(ours.getsockname()))
        with pytest.raises(BlockingIOError):
            ours.accept()
        socket.create_connection(ours.getsockname()).close()  # outside, the network is as ever
