from hypothesis import given
from hypothesis import strategies as st

from redquake_reference.wire import encode_command
from redquake_worlds.net.framing import CommandSplitter, split_at_stages

words = st.binary(max_size=12) | st.sampled_from([b"\r\n", b"*1\r\n$1\r\na\r\n", b"get"])


@given(st.lists(st.lists(words, min_size=1, max_size=4), max_size=4), st.integers(1, 40))
def test_commands_are_found_however_their_bytes_are_cut(commands, size):
    stream = b"".join(map(encode_command, commands))
    splitter = CommandSplitter()
    found = [
        piece
        for at in range(0, len(stream), size)
        for piece in splitter.feed(stream[at : at + size])
    ]
    assert found == [(each[0].upper().decode("latin-1"), encode_command(each)) for each in commands]


def test_other_bytes_pass_without_a_name():
    assert CommandSplitter().feed(b"PING\r\n") == [(None, b"PING\r\n")]
    assert CommandSplitter().feed(b"*1\r\n:1\r\n") == [(None, b"*1\r\n:1\r\n")]


def test_stages_of_a_migration_are_found_among_replies():
    stage = b"*3\r\n$7\r\nCLUSTER\r\n$9\r\nSYNCSLOTS\r\n$10\r\nSTREAM-EOF\r\n"
    assert split_at_stages(b"+OK\r\n" + stage + b"*3\r\n$3") == [
        (None, b"+OK\r\n"),
        ("SYNCSLOTS STREAM-EOF", stage),
        (None, b"*3\r\n$3"),
    ]
