"""Addresses that a stack announces become those of our relays, and nothing else changes."""

from functools import partial
from unittest.mock import Mock

import pytest

from redquake_reference.wire import Error, encode_reply
from redquake_worlds.compose.relay import NodeSide, readdressed

ID = b"a" * 40


def directory(host, port):
    return ("127.0.0.1", 40001) if host in ("172.18.0.2", "redis") and port == 6379 else None


def shards(h, p):
    return [[b"nodes", [[b"id", ID, b"port", p, b"ip", h, b"endpoint", h, b"role", b"master"]]]]


@pytest.mark.parametrize("host", [b"172.18.0.2", b"redis"])
@pytest.mark.parametrize(
    ("of_a_sentinel", "reply"),
    [
        (True, lambda h, p: [h, b"%d" % p]),
        (True, lambda h, p: [[b"name", b"mymaster", b"ip", h, b"port", b"%d" % p, b"flags", b"x"]]),
        (True, lambda h, p: [b"message", b"+switch-master", b"mymaster 9.9.9.9 1 %s %d" % (h, p)]),
        (False, lambda h, p: Error(f"MOVED 12 {h.decode()}:{p}")),
        (False, lambda h, p: [Error(f"ASK 12 {h.decode()}:{p}")]),
        (False, lambda h, p: [[0, 16383, [h, p, ID, []], [b"9.9.9.9", 6379, ID, []]]]),
        (False, shards),
        (False, lambda h, p: ID + b" %s:%d@16379 myself,master - 0 0 1 connected\n" % (h, p)),
        (False, lambda h, p: b"role:slave\r\nmaster_host:%s\r\nmaster_port:%d\r\n" % (h, p)),
    ],
)
def test_an_announced_address_becomes_its_relay(host, of_a_sentinel, reply):
    given = readdressed(encode_reply(reply(host, 6379)), directory, of_a_sentinel=of_a_sentinel)
    assert given == encode_reply(reply(b"127.0.0.1", 40001))


@pytest.mark.parametrize(
    "value",
    [[b"host", b"redis", b"port", b"6379"], b"redis:6379", b"-MOVED 1 redis:6379\r\n", b"", None],
)
def test_a_users_value_stays(value):
    assert readdressed(encode_reply(value), directory, of_a_sentinel=False) == encode_reply(value)


def test_the_login_is_unseen_and_a_reply_may_come_in_pieces():
    inner, transport = Mock(), Mock()
    side = NodeSide(inner, "secret", partial(readdressed, directory=directory, of_a_sentinel=False))
    side.connection_made(transport)
    for byte in b"+OK\r\n-MOVED 1 redis:6379\r\n":
        side.data_received(bytes([byte]))
    transport.write.assert_called_once_with(encode_reply([b"AUTH", b"secret"]))
    inner.data_received.assert_called_once_with(b"-MOVED 1 127.0.0.1:40001\r\n")
