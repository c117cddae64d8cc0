import asyncio
import contextlib
import re
import threading
from random import Random

import pytest

from redquake_core.host import RealHost
from redquake_reference.engine import Chooser, Engine, Wait
from redquake_reference.engine.config import Config
from redquake_reference.server import Server
from redquake_reference.wire import ReplyParser, encode_reply
from redquake_reference.wire.inline import split_words
from reference.tests.peers import Peer
from reference.tests.transcripts import show

NOW_MS = 1_800_000_000_000


@pytest.fixture
def engine(profile):
    return Engine(Chooser(Random(0)), Config(profile, appendonly=False))


@pytest.fixture
def call(engine):
    """call("SET k v") runs a line on the engine, and gives the reply as transcripts show it."""
    client = engine.connect(lambda reply: None)

    def run(line, now_ms=NOW_MS):
        reply = engine.execute(client, split_words(line.encode()), now_ms)
        assert not isinstance(reply, Wait)
        parser = ReplyParser()
        parser.feed(encode_reply(reply, client.protocol))
        return show(parser.next())

    return run


@pytest.fixture
def connect():
    """connect(port) gives a Peer that lasts until the test ends."""
    with contextlib.ExitStack() as sockets:

        def open_peer(port):
            peer = Peer(port)
            sockets.enter_context(peer.socket)
            return peer

        yield open_peer


@pytest.fixture
def bundled(profile):
    return Server(RealHost(), Config(profile))


@pytest.fixture
def bundled_port(bundled):
    """Runs the bundled server on a thread of this process."""
    loop = asyncio.new_event_loop()
    listener = loop.run_until_complete(bundled.listen("127.0.0.1", 0))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield listener.sockets[0].getsockname()[1]
    loop.call_soon_threadsafe(bundled.close)
    loop.call_soon_threadsafe(loop.call_soon, loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def redis_port(start_redis):
    return start_redis()


@pytest.fixture(params=["bundled_port", "redis_port"], ids=["bundled", "redis"])
def either_port(request, profile):
    """The bundled server, and real Redis to prove the test right."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def call_redis(connect, redis_port):
    return connect(redis_port).call


def _lines(text):
    for line in filter(None, map(str.strip, text.splitlines())):
        command, _, expected = line.partition(" -> ")
        yield command.strip(), expected.strip()


def _assert_reply(command, actual, expected):
    pattern = ".*".join(map(re.escape, expected.split("...")))
    assert re.fullmatch(pattern, actual), f"{command} gave {actual}, not {expected}"


@pytest.fixture(params=["call", "call_redis"], ids=["engine", "redis"])
def transcript(request, profile):
    """Checks lines of `COMMAND -> reply` on the engine, and on real Redis to prove them right.

    A line with no arrow must only not fail. `...` in a reply stands for any text.
    """
    run = request.getfixturevalue(request.param)

    def check(lines):
        for command, expected in _lines(lines):
            actual = run(command)
            if expected:
                _assert_reply(command, actual, expected)
            else:
                assert not actual.startswith("-ERR"), f"{command} gave {actual}"

    return check


@pytest.fixture
def dialogue(either_port, connect):
    """A transcript among several clients, over sockets.

    `A: COMMAND -> reply` sends and reads, `A: COMMAND` only sends, and `A: -> reply` only reads.
    `$A` in a command is the id of client A, and the reply `closed` is the connection's end.
    """
    return _dialogue_with(either_port, connect)


def _dialogue_with(port, connect):
    bystander, peers, ids = connect(port), {}, {}

    def read(peer):
        try:
            return show(peer.read())
        except ConnectionResetError:
            return "closed"

    def check(lines):
        for name in sorted(set(re.findall(r"^\s*([A-Z]):", lines, re.MULTILINE)) - peers.keys()):
            peers[name] = connect(port)
            ids[name] = peers[name].call("CLIENT ID")
        for said, expected in _lines(re.sub(r"\$([A-Z])\b", lambda name: ids[name[1]], lines)):
            name, _, command = said.partition(":")
            if command:
                peers[name].send(*split_words(command.encode()))
            if expected:
                _assert_reply(said, read(peers[name]), expected)
            else:  # the first may share the server's turn with that command; the second follows it
                bystander.call("PING")
                bystander.call("PING")

    return check
