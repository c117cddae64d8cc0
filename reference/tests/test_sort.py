import pytest

from redquake_reference.engine import find_command
from reference.tests.free_replies import Judge

TIED = ("RPUSH l a b c d", "MSET w_a x w_b y w_c y w_d z")


def test_numbers_and_words(transcript):
    transcript("""
        RPUSH l 10 " 2" "" 1.0 1
        SORT l                    -> ["" "1" "1.0" " 2" "10"]
        SORT l DESC LIMIT -5 2    -> ["10" " 2"]
        SORT l LIMIT 5 1          -> []
        RPUSH words b c a
        SORT_RO words ALPHA       -> ["a" "b" "c"]
        SORT words BY nosort DESC -> ["a" "c" "b"]
        SORT words LIMIT 0 0      -> -ERR One or more scores can't be converted into double
        SORT_RO words ALPHA STORE d -> -ERR syntax error
    """)


def test_patterns_and_store(transcript):
    transcript("""
        SADD s c a b
        MSET w_a 2 w_b 1
        HSET h_a f x
        SORT s BY w_* GET # GET h_*->f -> ["c" nil "b" nil "a" "x"]
        SORT s BY none_* DESC     -> ["c" "b" "a"]
        SORT s BY nosort GET w_* STORE d -> 3
        LRANGE d 0 -1             -> ["2" "1" ""]
        EVAL "return redis.call('SORT', KEYS[1], 'BY', 'nosort')" 1 s -> ["a" "b" "c"]
        SORT w_a                  -> -WRONGTYPE...
        SORT none STORE d         -> 0
        EXISTS d                  -> 0
    """)


@pytest.mark.parametrize(
    ("options", "seen", "allowed"),
    [
        ("", "a c b d", True),
        ("", "b a c d", False),
        ("", "a b b d", False),
        ("LIMIT 0 2", "a c", True),
        ("LIMIT 0 2", "a d", False),
        ("LIMIT 1 1 GET # GET w_*", "c y", True),
        ("LIMIT 1 1 GET # GET w_*", "c x", False),
        ("DESC", "d b c a", True),
    ],
)
def test_tied_words_come_in_any_order(options, seen, allowed):
    assert Judge(*TIED).allows(f"SORT l BY w_* ALPHA {options}", seen) == allowed


def test_a_store_is_predictable_unless_a_tie_shows():
    judge = Judge(*TIED)
    assert judge.predicts("SORT l BY w_* ALPHA LIMIT 0 1 STORE out")
    assert judge.predicts("SORT l BY w_* ALPHA GET w_* STORE out")
    assert not judge.predicts("SORT l BY w_* ALPHA STORE out")


def test_a_locale_moves_only_unportable_words():
    judge = Judge("RPUSH l c B a")
    assert judge.allows("SORT l ALPHA", "B a c")
    assert judge.allows("SORT l ALPHA", "a B c")
    assert not judge.allows("SORT l ALPHA", "B c a")


def test_an_unsorted_set_gives_any_distinct_members():
    judge = Judge("SADD s a b c")
    assert judge.allows("SORT s BY nosort LIMIT 0 2", "c a")
    assert not judge.allows("SORT s BY nosort LIMIT 0 2", "c c")


def test_patterns_count_as_keys():
    words = b"SORT l BY store GET # GET w_* STORE d GET".split()
    assert find_command(words).keys(words) == [b"l", b"w_*", b"d"]
