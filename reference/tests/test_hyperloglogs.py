from collections import Counter
from hashlib import blake2b

import pytest

from redquake_reference.engine.cardinality import estimate, register_and_rank
from reference.tests.rivals import ClockedJudge

# These two share a register under Redis's hash, with the same rank.
TWINS = "e73 e312"


def elements(start, stop):
    return " ".join(f"e{number}" for number in range(start, stop))


def test_adding_counting_and_merging(transcript):
    transcript("""
        PFCOUNT a                 -> 0
        PFADD a                   -> 1
        PFADD a                   -> 0
        PFADD a x y ""            -> 1
        PFADD a y x               -> 0
        PFADD b y z
        PFCOUNT a b none          -> 4
        EXPIRE b 100
        PFMERGE b a               -> +OK
        PFCOUNT b                 -> 4
        TTL b                     -> 100
        TYPE b                    -> +string
        SET text hello
        PFMERGE c a text          -> -WRONGTYPE Key is not a valid HyperLogLog string value.
        EXISTS c                  -> 0
    """)


def test_counts_and_strings_are_those_of_redis(call, call_redis):
    for start, stop in [(0, 3), (3, 150), (150, 1200), (1200, 2500), (2500, 40_000)]:
        for run in (call, call_redis):
            run(f"PFADD k {elements(start, stop)}")
        call(f"SET foreign {call_redis('GET k')}")
        call_redis(f"SET foreign {call('GET k')}")
        counts = {run(f"PFCOUNT {key}") for run in (call, call_redis) for key in ("k", "foreign")}
        assert counts == {call("PFCOUNT k foreign")}


def test_a_small_sketch_is_small(transcript):
    transcript("""
        PFADD k a b c
        STRLEN k                  -> 27
    """)


@pytest.mark.parametrize("body", ["", r"\x7f", r"\x7f\xfe", r"\x7f\xff\x80"])
def test_runs_must_cover_the_registers_exactly(transcript, body):
    header = r"HYLL\x01" + r"\x00" * 10 + r"\x80"
    transcript(f"""
        SET k "{header}{body}"
        PFCOUNT k                 -> -INVALIDOBJ Corrupted HLL object detected
    """)


@pytest.mark.parametrize("rank", [51, 63])
def test_a_forged_sketch_gives_a_count_that_fits_a_reply(rank):
    assert estimate({rank: 16384}) == 2**63 - 1


def test_faults_on_a_small_set_are_caught():
    judge = ClockedJudge()
    assert not judge.allows("PFADD k a b c", 0)
    assert not judge.allows("PFADD k d", 0)
    assert not judge.allows("PFADD k a", 1)
    judge.run_all("PFADD other e", "PFMERGE k other")
    assert [count for count in range(9) if judge.allows("PFCOUNT k", count)] == [5]


def test_an_exact_set_is_allowed_where_our_hash_collides():
    judge = ClockedJudge()
    assert judge.run_all(f"PFADD own {TWINS}", "PFCOUNT own").reply == 1
    assert all(judge.allows(f"PFADD k {twin}", 1) for twin in TWINS.split())
    assert judge.allows("PFCOUNT k", 2)


@pytest.mark.parametrize("salt", range(3))
def test_another_hash_and_an_exact_set_are_allowed_at_every_size(salt):
    judge, ranks, start = ClockedJudge(), {}, 0
    for stop in [*range(1, 300), 1000, 5000, 20_000]:
        before = dict(ranks)
        for element in elements(start, stop).split():
            hashed = blake2b(element.encode(), digest_size=8, salt=bytes([salt])).digest()
            register, rank = register_and_rank(int.from_bytes(hashed))
            ranks[register] = max(rank, ranks.get(register, 0))
        assert judge.allows(f"PFADD k {elements(start, stop)}", int(ranks != before))
        assert judge.allows(
            "PFCOUNT k", estimate({0: 16384 - len(ranks), **Counter(ranks.values())})
        )
        assert judge.allows("PFCOUNT k", stop)
        assert not judge.allows("PFCOUNT k", stop * 4 // 5 - 3)
        start = stop
