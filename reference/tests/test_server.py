"""The server against clients that are malformed, greedy, slow or gone."""

import asyncio
import contextlib
import socket
from collections import defaultdict

import pytest

from redquake_reference.engine import Command
from redquake_reference.engine.table import NO_KEYS
from redquake_reference.server import connection, server
from redquake_reference.wire import encode_command
from testkit.processes import wait_until

MIB = 1024 * 1024


def flood(peer, data):
    """Send until the server hangs up."""
    with pytest.raises(ConnectionError):
        for _ in range(256 * MIB // len(data)):
            peer.socket.sendall(data)


@pytest.mark.parametrize(
    ("request_", "problem"),
    [
        (b"*x\r\n", "invalid multibulk length"),
        (b"*2147483648\r\n", "invalid multibulk length"),
        (b"*1\r\n:1\r\n", "expected '$', got ':'"),
        (b"*1\r\n$-1\r\n", "invalid bulk length"),
        (b"*1\r\n$01\r\n", "invalid bulk length"),
        (b"*1\r\n$536870913\r\n", "invalid bulk length"),
        (b'GET "k\r\n', "unbalanced quotes in request"),
        (b'GET "k"x\r\n', "unbalanced quotes in request"),
        (b"x" * 65537, "too big inline request"),
        (b"*" + b"1" * 65536, "too big mbulk count string"),
        (b"*1\r\n$" + b"1" * 65536, "too big bulk count string"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_a_malformed_request_ends_its_connection_alone(either_port, connect, request_, problem):
    bystander = connect(either_port)
    for split_at in range(min(len(request_), 16)):
        peer = connect(either_port)
        peer.socket.sendall(b"PING\r\n" + request_[:split_at])
        assert peer.read() == b"PONG"
        peer.socket.sendall(request_[split_at:])
        assert peer.read_to_end() == f"-ERR Protocol error: {problem}\r\n".encode()
    assert bystander.call("PING") == "+PONG"


def test_inline_and_empty_requests(either_port, connect):
    peer = connect(either_port)
    peer.socket.sendall(b"\r\n*0\r\n*-1\r\n  ECHO \"a\\x41\\n\"\nECHO 'b\\'c'\r\nQUIT\r\nPING\r\n")
    assert peer.read_to_end() == b"$3\r\naA\n\r\n$3\r\nb'c\r\n+OK\r\n"


@pytest.mark.parametrize("opening", [b"POST / HTTP/1.1", b"GET / HTTP/1.1\r\nHost: localhost"])
def test_a_browser_cannot_send_commands(either_port, connect, opening):
    browser = connect(either_port)
    browser.socket.sendall(opening + b"\r\n\r\nSET k v\r\n")
    assert browser.read_to_end() == b""
    assert connect(either_port).call("GET k") == "nil"


def test_strangers_may_send_only_small_requests(either_port, connect):
    connect(either_port).call("CONFIG SET requirepass secret")
    for request, what in ((b"*11\r\n", b"multibulk"), (b"*1\r\n$16385\r\n", b"bulk")):
        stranger = connect(either_port)
        stranger.socket.sendall(request)
        assert (
            stranger.read_to_end() == b"-ERR Protocol error: unauthenticated %b length\r\n" % what
        )
    friend = connect(either_port)
    friend.socket.sendall(b"AUTH secret\r\n" + encode_command([b"DEL", *[b"k"] * 20]))
    assert [friend.read(), friend.read()] == [b"OK", 0]


def test_a_client_that_stops_writing_gets_all_its_replies(bundled_port, connect):
    peer = connect(bundled_port)
    peer.ask(b"SET", b"k", bytes(MIB))
    peer.socket.sendall(b"GET k\r\n" * 20)
    peer.socket.shutdown(socket.SHUT_WR)
    assert peer.read_to_end().count(b"$1048576\r\n") == 20


def test_a_blocked_client_that_leaves_takes_nothing(either_port, connect):
    leaver, other = connect(either_port), connect(either_port)
    leaver.socket.sendall(b"BLPOP l 0\r\n" + b"PING\r\n" * 100_000)
    wait_until(lambda: "blocked_clients:1" in other.call("INFO clients"))
    leaver.socket.close()
    wait_until(lambda: "blocked_clients:0" in other.call("INFO clients"))
    assert [other.call("RPUSH l x"), other.call("LLEN l")] == ["1", "1"]


@pytest.mark.parametrize(
    "request_",
    [
        b"GET k\r\n" * 5000,
        b"MGET" + b" k" * 5000 + b"\r\n",
        b"MULTI\r\n" + b"GET k\r\n" * 5000 + b"EXEC\r\n",
    ],
    ids=["pipeline", "one reply", "transaction"],
)
def test_replies_that_nobody_reads_are_not_made(bundled, bundled_port, connect, request_):
    greedy, other = connect(bundled_port), connect(bundled_port)
    other.ask(b"SET", b"k", bytes(MIB))
    greedy.socket.sendall(request_)

    def held_bytes():
        other.call("PING")
        return sum(each.held_bytes for each in list(bundled.connections))

    wait_until(lambda: held_bytes() > MIB)
    assert held_bytes() < 4 * MIB


@pytest.mark.parametrize("opening", [b"", b"BLPOP l 0\r\n"], ids=["not reading", "blocked"])
def test_a_flood_is_cut_off(bundled_port, connect, monkeypatch, opening):
    monkeypatch.setattr(connection, "MAX_UNSERVED_BYTES", MIB)
    greedy, other = connect(bundled_port), connect(bundled_port)
    greedy.socket.sendall(opening)
    flood(greedy, encode_command([b"ECHO", bytes(50_000)]))
    assert other.call("PING") == "+PONG"


def test_a_subscriber_that_does_not_read_is_dropped(bundled_port, connect, monkeypatch):
    monkeypatch.setattr(connection, "MAX_UNREAD_MESSAGE_BYTES", MIB)
    connect(bundled_port).call("SUBSCRIBE c")
    publisher = connect(bundled_port)
    assert any(publisher.ask(b"PUBLISH", b"c", bytes(MIB)) == 0 for _ in range(200))


def test_a_slow_subscriber_gets_every_message_in_order(bundled_port, connect):
    subscriber, publisher = connect(bundled_port), connect(bundled_port)
    subscriber.call("SUBSCRIBE c")
    messages = [bytes([number]) * 100_000 for number in range(200)]
    for message in messages:
        publisher.ask(b"PUBLISH", b"c", message)
    assert [subscriber.read()[2] for _ in messages] == messages


def test_all_clients_together_are_limited_too(bundled_port, connect, monkeypatch):
    monkeypatch.setattr(server, "MAX_HELD_BYTES", 4 * MIB)
    modest, greedy = connect(bundled_port), connect(bundled_port)
    modest.socket.sendall(b"*2\r\n$4\r\nECHO\r\n$2\r\nh")
    greedy.socket.sendall(b"*1000000\r\n")
    flood(greedy, b"$50000\r\n%b\r\n" % bytes(50_000))
    modest.socket.sendall(b"i\r\n")
    assert modest.read() == b"hi"


def test_a_long_pipeline_may_be_written_before_any_reading(bundled_port, connect):
    peer, payloads = connect(bundled_port), [bytes([n]) * 200_000 for n in range(200)]
    for payload in payloads:
        peer.send(b"ECHO", payload)
    assert [peer.read() for _ in payloads] == payloads


def test_a_busy_client_does_not_starve_others(bundled_port, connect):
    busy, other = connect(bundled_port), connect(bundled_port)
    other.socket.sendall(b"BLPOP start 0\r\nGET k\r\n")
    wait_until(lambda: "blocked_clients:1" in busy.call("INFO clients"))
    busy.socket.sendall(b"RPUSH start x\r\n" + b"INCR k\r\n" * 5000)
    other.read()
    assert int(other.read() or 0) <= 2000


def test_a_fault_of_the_engine_ends_one_connection(
    bundled, bundled_port, connect, monkeypatch, caplog
):
    broken = Command("BROKEN", "server", 1, frozenset(), NO_KEYS, "1.0.0", lambda ctx: 1 / 0)
    monkeypatch.setitem(bundled.engine.commands, b"BROKEN", broken)
    victim, other = connect(bundled_port), connect(bundled_port)
    victim.send(b"BROKEN")
    with contextlib.suppress(ConnectionResetError):
        assert victim.read_to_end() == b""
    assert other.call("PING") == "+PONG"
    assert "ZeroDivisionError" in caplog.text


def test_keys_expire_unread(bundled, bundled_port, connect):
    peer = connect(bundled_port)
    peer.call("SET lasting v EX 1000")
    peer.socket.sendall(b"".join(b"SET %d v PX 1\r\n" % number for number in range(2500)))
    wait_until(lambda: bundled.engine.expired_keys == 2500)
    assert list(bundled.engine.databases[0].values) == [b"lasting"]


def test_an_idle_server_sets_a_timer_only_for_a_deadline(bundled_port, connect, monkeypatch):
    delays_s, call_later = defaultdict(list), asyncio.BaseEventLoop.call_later

    def noting(loop, delay_s, *arguments):
        delays_s[loop].append(round(delay_s, -2))
        return call_later(loop, delay_s, *arguments)

    monkeypatch.setattr(asyncio.BaseEventLoop, "call_later", noting)
    peer = connect(bundled_port)
    for line in ("SET a v", "SET b v EX 5000", "SET c v EX 9000", "SET d v EX 1000", "PING"):
        peer.call(line)
    assert [5000, 1000] in delays_s.values()  # other tests' servers have loops of their own
