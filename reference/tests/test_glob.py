from random import Random

from redquake_reference.engine.glob import matcher


def test_patterns_agree_with_redis(connect, redis_port):
    random, redis = Random(0), connect(redis_port)
    names = {bytes(random.choices(b"ab-]^\\*", k=random.randint(0, 3))) for _ in range(300)}
    redis.ask(b"MSET", *(word for name in names for word in (name, b"")))
    for _ in range(3000):
        pattern = bytes(random.choices(b"ab**?[[]]^-\\", k=random.randint(0, 6)))
        assert set(filter(matcher(pattern), names)) == set(redis.ask(b"KEYS", pattern)), pattern


def test_many_stars_do_not_backtrack():
    assert not matcher(b"a*" * 100 + b"b")(b"a" * 10_000)
