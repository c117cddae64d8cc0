import pytest
from hypothesis import given
from hypothesis import strategies as st

from redquake_reference.wire import (
    INCOMPLETE,
    NULL_ARRAY,
    Error,
    Loose,
    Map,
    Members,
    Pairs,
    ProtocolError,
    Push,
    ReplyParser,
    RequestParser,
    Several,
    Status,
    Verbatim,
    encode_command,
    encode_reply,
)
from redquake_reference.wire.inline import join_words, split_words

words = st.lists(st.binary(max_size=8) | st.sampled_from([b"\r\n", b"$1\r\n"]), min_size=1)
replies = st.recursive(
    st.none()
    | st.booleans()
    | st.binary()
    | st.integers(-(2**63), 2**63)
    | st.floats(-1e300, 1e300),
    lambda inner: st.lists(inner) | st.lists(inner).map(lambda items: Map(items * 2)),
    max_leaves=8,
)


def chunks(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


@pytest.mark.parametrize(
    ("reply", "resp2", "resp3"),
    [
        (None, "$-1", "_"),
        (NULL_ARRAY, "*-1", "_"),
        (True, ":1", "#t"),
        (1.5, "$3 1.5", ",1.5"),
        (Verbatim(b"a"), "$1 a", "=5 txt:a"),
        (Map([1, 2]), "*2 :1 :2", "%1 :1 :2"),
        (Members([Status(b"a")]), "*1 +a", "~1 +a"),
        (Push([Error("E")]), "*1 -E", ">1 -E"),
        (Pairs([[1, 2]]), "*2 :1 :2", "*1 *2 :1 :2"),
        (Several([1, Loose([2], bool)]), ":1 *1 :2", ":1 *1 :2"),
    ],
)
def test_encodings(reply, resp2, resp3):
    for protocol, lines in ((2, resp2), (3, resp3)):
        assert encode_reply(reply, protocol) == f"{lines} ".replace(" ", "\r\n").encode()


def test_an_error_cannot_break_out_of_its_line():
    assert encode_reply(Error("ERR a\r\n+OK")) == b"-ERR a  +OK\r\n"


@given(st.lists(words, max_size=4), st.integers(1, 60))
def test_requests_may_be_split_anywhere(commands, size):
    parser = RequestParser()
    for chunk in chunks(b"".join(map(encode_command, commands)), size):
        parser.feed(chunk)
    assert (list(parser.commands), parser.error, parser.held_bytes) == (commands, None, 0)


@given(replies, st.integers(1, 20))
def test_replies_may_be_split_anywhere(reply, size):
    parser = ReplyParser()
    for chunk in chunks(encode_reply(reply, 3), size):
        assert parser.next() is INCOMPLETE
        parser.feed(chunk)
    assert parser.next() == reply


@pytest.mark.parametrize("data", [b"HTTP/1.1", b":1x\r\n", b"$1\r\nab\r\n", b"*1\r\n" * 200])
def test_malformed_replies_are_refused(data):
    parser = ReplyParser()
    parser.feed(data)
    with pytest.raises(ProtocolError):
        parser.next()


@given(words)
def test_quoting_keeps_every_byte(command):
    assert split_words(join_words(command).encode()) == command


@pytest.mark.parametrize(
    "strings",
    [
        [b"a", b"", b"b\r", b"\nc"],
        [b"a", b"b\r\n$1\r\nc", b"d", b"e"],
        [b"a", b"b", b"c", b"d" * 2000],
        [b"a", b"b", b"c", None],
        [b"%d" % number for number in range(300)],
    ],
)
def test_an_array_of_strings_ends_where_the_next_reply_begins(strings):
    parser = ReplyParser()
    parser.feed(encode_reply(strings) + b"$1\r\nz\r\n")
    assert [parser.next(), parser.next(), parser.next()] == [strings, b"z", INCOMPLETE]


def test_one_odd_item_among_strings_is_seen():
    parser = ReplyParser()
    parser.feed(b"*4\r\n$1\r\na\r\n+b\r\n" + b"$1\r\nc\r\n" * 2)
    assert [*map(type, parser.next())] == [bytes, Status, bytes, bytes]
    parser.feed(b"*4\r\n" + b"$1\r\na\r\n" * 3 + b"$1\r\nab\r\n")
    with pytest.raises(ProtocolError):
        parser.next()
