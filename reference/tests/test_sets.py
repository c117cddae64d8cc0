import pytest

from reference.tests.free_replies import Judge


def test_members(transcript):
    transcript("""
        SADD s 1 2 2              -> 2
        SMISMEMBER s 1 3          -> [1 0]
        SET text x
        SMOVE none text 1         -> 0
        SMOVE s text 3            -> -WRONGTYPE...
        SMOVE s s 1               -> 1
        SMOVE s t 1               -> 1
        SPOP s 0                  -> []
        SPOP s -1                 -> -ERR value is out of range, must be positive
        SRANDMEMBER s -2          -> ["2" "2"]
        SSCAN s 0 MATCH 2         -> ["0" ["2"]]
        SPOP s                    -> "2"
        EXISTS s                  -> 0
    """)


def test_set_operations(transcript):
    transcript("""
        SADD a 1 2 3
        SADD b 2 3 4
        SET text x EX 100
        SINTER none text          -> -WRONGTYPE...
        SDIFF a b none            -> ["1"]
        SINTERCARD 2 a b          -> 2
        SINTERCARD 2 a b LIMIT 1  -> 1
        SINTERCARD 3 a b          -> -ERR Number of keys can't be greater than number of args
        SUNIONSTORE text a b      -> 4
        TTL text                  -> -1
        SINTERSTORE a a b         -> 2
        SDIFFSTORE a a b          -> 0
        EXISTS a                  -> 0
    """)


def test_writes_that_change_nothing_keep_a_watch(transcript):
    transcript("""
        SADD s 1
        SADD t 1
        WATCH s
        SADD s 1
        SREM s 2
        SMOVE t s 1               -> 1
        MULTI
        EXEC                      -> []
    """)


@pytest.mark.parametrize(
    ("count", "seen", "allowed"),
    [
        (2, "c a", True),
        (2, "a a", False),
        (2, "a", False),
        (2, "a x", False),
        (9, "c b a", True),
        (-4, "a a a b", True),
        (-4, "a b c", False),
    ],
)
def test_which_random_members_are_allowed(count, seen, allowed):
    assert Judge("SADD s a b c").allows(f"SRANDMEMBER s {count}", seen) == allowed


@pytest.mark.parametrize("member", [b"a", b"b", b""])
def test_spop_removes_the_adopted_member(member):
    judge = Judge('SADD s a b ""')
    judge.engine.effects = []
    assert judge.allows("SPOP s", member)
    assert member not in judge.run("SMEMBERS s")
    assert [effect.command for effect in judge.engine.effects] == [(b"SREM", b"s", member)]


def test_a_huge_negative_count_is_refused(call):
    call("SADD s a")
    assert "at most" in call("SRANDMEMBER s -9223372036854775807")
