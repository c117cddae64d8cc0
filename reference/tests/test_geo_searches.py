from random import Random

import pytest

from redquake_reference.engine import find_command, geohash
from reference.tests.free_replies import Judge

# On the equator, where a degree is 111 km. `twin` is where `one` is.
LINE = "GEOADD g 0 0 zero 1 0 one 1 0 twin 3 0 three 9 0 far"
AROUND = "GEOSEARCH g FROMMEMBER zero BYRADIUS 500 km"


def test_searches(transcript):
    transcript("""
        GEOADD g 0 0 a 1 0 b 0 2 c 179.9 0 east
        GEORADIUS g 0 0 300 km DESC -> ["c" "b" "a"]
        GEORADIUSBYMEMBER g b 300 km COUNT 2 WITHDIST -> [["b" "0.0000"] ["a" "111.2260"]]
        GEOSEARCH g FROMMEMBER a BYBOX 300 300 km ASC -> ["a" "b"]
        GEOSEARCH g FROMLONLAT -179.9 0 BYRADIUS 30 km -> ["east"]
        GEOSEARCH g FROMMEMBER a BYRADIUS 1 m WITHHASH -> [["a" 3377699720527872]]
        GEOSEARCHSTORE d g FROMMEMBER a BYRADIUS 200 km STOREDIST -> 2
        ZSCORE d b                -> "111.22..."
        GEORADIUS g 50 50 1 m STORE d -> 0
        EXISTS d                  -> 0
    """)


def test_refusals(transcript):
    transcript("""
        GEORADIUSBYMEMBER g a x y -> []
        GEOADD g 0 0 a
        GEORADIUSBYMEMBER g b 1 m -> -ERR could not decode requested zset member
        GEORADIUS g 0 0 -1 m      -> -ERR radius cannot be negative
        GEORADIUS g 0 0 1 m ANY   -> -ERR the ANY argument requires COUNT argument
        GEORADIUS g 0 0 1 m COUNT 0 -> -ERR COUNT must be > 0
        GEORADIUS_RO g 0 0 1 m STORE d -> -ERR syntax error
        GEORADIUS g 0 0 1 m STORE d WITHDIST -> -ERR STORE option in GEORADIUS is not compatible...
        GEOSEARCH g FROMMEMBER a FROMLONLAT 0 0 BYRADIUS 1 m -> -ERR syntax error
        GEOSEARCH g FROMLONLAT 0 0 ASC ASC -> -ERR exactly one of BYRADIUS and BYBOX can be...
    """)


@pytest.mark.parametrize(
    ("options", "seen", "allowed"),
    [
        ("", "three twin zero one", True),
        ("", "three twin zero", False),
        ("", "three twin zero one far", False),
        ("", "three twin zero one one", False),
        ("ASC", "zero twin one three", True),
        ("ASC", "one twin zero three", False),
        ("COUNT 2", "zero twin", True),
        ("COUNT 2", "zero three", False),
        ("COUNT 2 DESC", "three twin", True),
        ("COUNT 2 ANY", "three zero", True),
        ("COUNT 2 ANY", "three", False),
        ("COUNT 2 ANY ASC", "three zero", False),
    ],
)
def test_which_answers_are_allowed(options, seen, allowed):
    assert Judge(LINE).allows(f"{AROUND} {options}", seen) == allowed


def test_a_member_on_the_boundary_may_be_missed():
    judge = Judge(LINE)
    assert judge.allows("GEORADIUSBYMEMBER g zero 0 m", "zero")
    assert judge.allows("GEORADIUSBYMEMBER g zero 0 m", "")
    assert not judge.allows("GEORADIUSBYMEMBER g zero 0.001 m", "")


@pytest.mark.parametrize(
    ("options", "predictable"),
    [("", True), ("COUNT 3", True), ("COUNT 2", False), ("COUNT 3 ANY", False)],
)
def test_which_stores_are_predictable(options, predictable):
    line = f"GEORADIUSBYMEMBER g zero 500 km STORE d {options}"
    assert Judge(LINE).predicts(line) == predictable


def test_stored_distances_may_differ_by_rounding_only():
    judge = Judge(LINE, "GEORADIUSBYMEMBER g zero 200 km STOREDIST d")
    distance = judge.run("ZSCORE d one").reply
    assert judge.allows("ZSCORE d one", b"%r" % (distance + 1e-13))
    assert not judge.allows("ZSCORE d one", b"%r" % (distance + 1e-6))


def test_every_store_option_names_a_key():
    words = b"GEORADIUSBYMEMBER g store 1 m STORE store STOREDIST d STORE".split()
    assert find_command(words).key_positions(words) == [1, 6, 8]


def test_the_cover_holds_every_point_within_the_radius():
    random = Random(0)
    for _ in range(2000):
        spread = 10 ** random.uniform(-5, 2.3)
        center = geohash.Point(random.choice([179.99, 0, 33.3]), random.uniform(-85, 85))
        longitude = (center.longitude + random.uniform(-spread, spread) + 180) % 360 - 180
        latitude = max(-85, min(85, center.latitude + random.uniform(-spread, spread)))
        hashed = geohash.encode(geohash.Point(longitude, latitude))
        radius_m = geohash.distance_m(center, geohash.decode(hashed))
        assert sum(hashed in scores for scores in geohash.cover(center, radius_m)) == 1
