"""What people copy, run as it stands, shows the finding and leaves the server as it was."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
import redis

from conformance.tests.conftest import PLANTED_SERVER
from redquake_conformance.replay import replay
from redquake_conformance.setup.opening import TargetSpec
from redquake_core.conformance import CommandStep, ConformanceStory
from redquake_reference.wire.inline import split_words
from redquake_reports import markdown
from redquake_reports.copies.offers import conformance_offers
from redquake_reports.copies.redis_cli import obstacle, redis_cli_lines
from reports.tests.records import difference, target
from reports.tests.shells import in_shell

BUGS = [
    *("ECHO:stops-at-zero", "PERSIST:missed-by-watch", "RENAME:wakes-nobody"),
    *("GETSET:keeps-ttl", "ZINCRBY:nan"),
]


def step(line, client=0, **fields):
    return CommandStep(client, [w.decode("latin-1") for w in split_words(line.encode())], **fields)


def offers_for(steps, **spec):
    result = replay(ConformanceStory(title="", seed=1, steps=steps), TargetSpec(**spec)).result
    (finding,) = result.findings
    return conformance_offers(result, Path(), finding)


@pytest.fixture
def planted_port(start, need):
    need("redis-cli")
    return start(sys.executable, PLANTED_SERVER, *BUGS, "--port", "{port}")


def by_hand(*steps):
    """A finding whose keys went out under a prefix."""
    sent = [[re.sub(r"^k(?=\d)", "ours:k", word) for word in each.command] for each in steps]
    return difference("ANY", steps=[*steps], sent=sent)


# The steps, what the planted server then prints, and what Redis does.
SHOWN = {
    "binary": (
        [step(r'ECHO "$(touch x)`y`\xff\n\x00END"')],
        r'"$(touch x)`y`\xff\n"',
        r'"$(touch x)`y`\xff\n\x00END"',
    ),
    "RESP3": (
        [step("HELLO 3"), step("ZADD k1 inf a"), step("ZINCRBY k1 -inf a")],
        "(double) 0",
        "(error) ERR resulting score",
    ),
    "a wait": (
        [step("SET k1 a PX 2000"), step("GETSET k1 b"), step("GET k1", gap_ms=2100)],
        "> GET ours:k1\n0< (nil)",
        '> GET ours:k1\n0< "b"',
    ),
    "two clients": (
        [
            *(step("SET k1 a EX 1000"), step("WATCH k1"), step("PERSIST k1", 1)),
            *(step("MULTI"), step("STRLEN k1"), step("EXEC")),
        ],
        "0< 1) (integer) 1",
        "0< (nil)",
    ),
    "blocked for good": (
        [step("BLPOP k1 0", 1), step("RPUSH k2 a"), step("RENAME k2 k1"), step("LLEN k1")],
        "> LLEN ours:k1\n0< (integer) 1",
        '1< 2) "a"',
    ),
}


def test_redis_cli_shows_it(planted_port, start_redis, tmp_path):
    def shown_by(port, case):
        """Each case has a database of its own, so that all can wait at once."""
        steps, *replies = SHOWN[case]
        url = f"redis://127.0.0.1:{port}/{list(SHOWN).index(case)}"
        with redis.Redis.from_url(url) as server:
            server.set("k1", "the user's")
            printed = in_shell(redis_cli_lines(by_hand(*steps), ["--target", url]), tmp_path)
            assert (server.keys(), server.get("k1")) == ([b"k1"], b"the user's")
        return case, [reply in printed for reply in replies]

    with ThreadPoolExecutor(len(SHOWN)) as pool:
        for port, shown in [(planted_port, [True, False]), (start_redis(), [False, True])]:
            assert dict(pool.map(partial(shown_by, port), SHOWN)) == dict.fromkeys(SHOWN, shown)
    assert not (tmp_path / "x").exists()


def test_a_target_that_redquake_started_is_started_again(need, tmp_path):
    command = f"{need('redis-server')} --bind 127.0.0.1 --save '' --port {{port}}"
    lines = redis_cli_lines(by_hand(step("INCR k1")), ["--start", command])
    assert in_shell(lines, tmp_path) == "(integer) 1\n"


def test_what_redis_cli_cannot_show_is_replayed(planted_port, tmp_path):
    steps = [step(r'ECHO "\xff\x00"', split_at=3)]
    lines = offers_for(steps, url=f"redis://127.0.0.1:{planted_port}")["redis-cli"]
    assert "it matters how the bytes are sent" in lines[0]
    assert "ECHO gives a wrong reply" in in_shell(lines, tmp_path)


def test_redis_cli_is_deaf_once_it_has_subscribed():
    steps = [step("SUBSCRIBE ch1"), step("PUBLISH ch1 a", 1), step("PING")]

    assert obstacle(by_hand(*steps[:2]), []) is None
    assert "subscribed" in obstacle(by_hand(*steps), [])


def test_the_pytest_test_fails_until_it_is_mended(planted_port, start_redis, tmp_path):
    url = f"redis://127.0.0.1:{planted_port}"
    with redis.Redis.from_url(url) as server:
        source = "\n".join(
            offers_for([step(r'ECHO "\xff\x00"')], url=url, disposable=True)["pytest"]
        )
        server.set("k1", "the user's")
        (tmp_path / "test_wrong.py").write_text(source)
        (tmp_path / "test_mended.py").write_text(
            source.replace(f":{planted_port}", f":{start_redis()}")
        )
        printed = in_shell(["pytest -q -p no:cacheprovider"], tmp_path)
        assert "FAILED test_wrong.py::test_echo_gives_a_wrong_reply" in printed
        assert "1 failed, 1 passed" in printed
        assert server.get("k1") == b"the user's"


def test_a_password_is_asked_for_and_never_copied(start_redis, tmp_path):
    port = start_redis("--requirepass", "hunter2")
    finding = by_hand(step("SELECT 2"), step("SET k1 a"))
    result = target(finding, replay_options=["--target", f"redis://:hunter2@127.0.0.1:{port}/1"])
    offers = conformance_offers(result, Path(), finding)
    assert "hunter2" not in repr(offers)
    assert 'os.environ["REDQUAKE_URL"]' in "".join(offers["pytest"])
    assert in_shell(offers["redis-cli"], tmp_path, REDISCLI_AUTH="hunter2") == "OK\nOK\n"
    with redis.Redis("127.0.0.1", port, password="hunter2") as server:
        assert server.info("keyspace") == {}


def test_markdown_keeps_text_as_text():
    assert markdown.text("- <b>&[a](http://b) *c* `d` | @e\n") == (
        r"\- &lt;b&gt;&amp;\[a\](http\://b) \*c\* \`d\` \| \@e\\n"
    )
    assert markdown.text("12) a send (line 2) of 5. Then") == r"12\) a send (line 2) of 5. Then"
    assert markdown.block(["```", "\x1b"]) == "````\n```\n\\x1b\n````"
