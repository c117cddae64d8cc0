from reference.tests.free_replies import Judge


def test_points(transcript):
    transcript("""
        GEOADD g 2.3522 48.8566 paris -0.1276 51.5072 london -> 2
        ZSCORE g paris            -> "3663832779122514"
        GEOHASH g paris none      -> ["u09tvw0f640" nil]
        GEOPOS g paris none       -> [["2.35219806432..." "48.8565995303..."] nil-array]
        GEODIST g paris london km -> "343.6268"
        GEODIST g paris none      -> nil
        GEODIST g paris london yd -> -ERR unsupported unit provided. please use M, KM, FT, MI
        GEOADD g XX CH 0 0 paris 1 1 new -> 1
        GEOADD g NX XX 0 0 a      -> -ERR syntax error
        GEOADD g 0 0 a 0 86 b     -> -ERR invalid longitude,latitude pair 0.000000,86.000000
        ZCARD g                   -> 2
    """)


def test_the_corner_of_the_world(transcript):
    transcript("""
        GEOADD g 180 85.05112878 corner
        ZSCORE g corner           -> "13510798882111488"
        GEOPOS g corner           -> [["180" "85.0511287799999991"]]
    """)


def test_a_distance_may_be_spelled_otherwise_but_not_be_off():
    judge = Judge("GEOADD g 0 0 a 1 0 b")
    assert judge.allows("GEODIST g a b km", b"111.226")
    assert not judge.allows("GEODIST g a b km", b"111.2261")


def test_a_score_that_is_no_geohash_has_no_position():
    judge = Judge("ZADD g 1.5 near -1 negative inf huge")
    assert judge.predicts("GEOPOS g near")
    assert not judge.predicts("GEOPOS g negative")
    assert not judge.predicts("GEOHASH g huge")
