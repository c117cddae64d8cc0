import pytest

from redquake_reference.wire import ProtocolError, ReplyParser
from redquake_reports.drawings.replies import compared


def marked(expected, actual):
    return tuple(
        "".join(f"<{text}>" if kind == "differs" else text for kind, text in side)
        for side in compared(expected, actual)
    )


@pytest.mark.parametrize(
    "sides",
    [
        ("(integer) <10>", "(integer) <11>"),
        ('["<a>", "b", "<c>"]', '["<x>", "b", "<y>"]'),
        ('["a"<, "b">]', '["a"<>]'),
        (r'"<\x00>"', r'"<\x01>"'),
        ("<+PONG>", "<the connection closed>"),
        ("same", "same"),
        ("<(error) ERR no>", "<(integer) 0>"),
        ("<it is a key of mine>", "<no reply came in 3 s>"),
        (
            '[<"100">] for SMEMBERS k1 on connection 2, in the order that fits best',
            "[<>]; no order of the commands gives all the replies",
        ),
        ("[<>] for KEYS (step 1 of connection 0), as if connection 1 had gone", '[<"a">]'),
        ('"<a>" for "k1"', '"<b>"'),
        ('["<a>"] on connection 1', '["<b>"]'),
        ('"a; no order <b>"', '"a; no order <c>"'),
    ],
)
def test_what_differs_is_marked(sides):
    assert marked(*(side.replace("<", "").replace(">", "") for side in sides)) == sides


def test_a_reply_that_is_not_resp_is_shown_at_its_fault():
    parser = ReplyParser()
    parser.feed(b"+" + b"a" * 500 + b"z\nrest\r\n")
    with pytest.raises(ProtocolError) as refusal:
        parser.next()
    assert marked("+OK", str(refusal.value))[1].endswith(r'aaz", goes on with <"\nrest">')
