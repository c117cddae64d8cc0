import re
import socket
from random import Random

import pytest

from redquake_reference.engine import Chooser, Engine, Wait
from redquake_reference.wire import INCOMPLETE, ReplyParser, encode_command, encode_reply
from redquake_reference.wire.inline import split_words
from reference.tests.transcripts import show

NOW_MS = 1_800_000_000_000


@pytest.fixture
def engine():
    return Engine(Chooser(Random(0)))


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
def call_redis(start_redis):
    with socket.create_connection(("127.0.0.1", start_redis()), timeout=30) as connection:
        parser = ReplyParser()

        def run(line):
            connection.sendall(encode_command(split_words(line.encode())))
            while (reply := parser.next()) is INCOMPLETE:
                data = connection.recv(65536)
                assert data, "Redis hung up"
                parser.feed(data)
            return show(reply)

        yield run


@pytest.fixture(params=["call", "call_redis"], ids=["engine", "redis"])
def transcript(request):
    """Checks lines of `COMMAND -> reply` on the engine, and on real Redis to prove them right.

    A line with no arrow must only not fail. `...` in a reply stands for any text.
    """
    run = request.getfixturevalue(request.param)

    def check(lines):
        for line in filter(None, map(str.strip, lines.splitlines())):
            command, arrow, expected = (part.strip() for part in line.partition(" -> "))
            actual = run(command)
            if arrow:
                pattern = ".*".join(map(re.escape, expected.split("...")))
                assert re.fullmatch(pattern, actual), f"{command} gave {actual}, not {expected}"
            else:
                assert not actual.startswith("-ERR"), f"{command} gave {actual}"

    return check
