"""Users, passwords and ACL rules."""

from hashlib import sha256

from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.pools.registry import menu, pool
from redquake_conformance.target.server_state import USERS
from redquake_reference.engine.acl.categories import CATEGORIES

PASSWORDS = (b"secret", b"Secret", b"two words")

_LOGIN_RULES = menu("on on on ON off nopass resetpass reset clearselectors")
_SELECTOR_RULES = menu("""
    allkeys resetkeys resetkeys ~* ~k1* ~k[12]* %R~k1* %W~k1* %RW~k2* %r~k* %W~k* %R~*
    allchannels resetchannels resetchannels &* &ch1 &ch*
    allcommands nocommands +@all -@all +get -get +SET -set +del -del +object -object|encoding
    +xinfo|stream -xinfo +select|0
""")
# The names of one family cover some of the same commands.
_FAMILIES = (
    menu("object object object|encoding object|refcount object|freq @keyspace"),
    menu("xinfo xinfo xinfo|stream xinfo|groups xinfo|consumers @stream"),
    menu("get set strlen @string @read @write"),
)
FAULTY_RULES = menu("x +nothing -@nothing +object|nothing -get|x %X~k1 %~k1 #abc (on) (+get")


@pool
def user(draw: Draw) -> bytes:
    return draw.pick((USERS[0], *USERS))


@pool
def password(draw: Draw) -> bytes:
    return draw.pick(PASSWORDS)


@pool
def category(draw: Draw) -> bytes:
    return draw.mix(CATEGORIES, ["READ"], ["nothing"]).encode()


def selector_rule(draw: Draw) -> bytes:
    if draw.chance(0.15):
        return draw.pick((b"+@", b"-@")) + category(draw)
    return draw.pick(_SELECTOR_RULES)


def overlapping_rules(draw: Draw) -> list[bytes]:
    """Later ones override earlier ones, wholly or in part."""
    family = draw.pick(_FAMILIES)
    return [draw.pick((b"+", b"-")) + draw.pick(family) for _ in range(draw.between(3, 7))]


def login_rule(draw: Draw) -> bytes:
    if draw.chance(0.5):
        return draw.pick(_LOGIN_RULES)
    sign, word = draw.pick(menu("> > > < # !")), password(draw)
    return sign + (sha256(word).hexdigest().encode() if sign in b"#!" else word)


@pool
def acl_rule(draw: Draw) -> list[bytes]:
    if draw.chance(draw.fault_rate):
        return [draw.pick(FAULTY_RULES)]
    if draw.chance(0.85):
        return [login_rule(draw) if draw.chance(0.35) else selector_rule(draw)]
    selector = b"(%b)" % b" ".join(selector_rule(draw) for _ in range(draw.between(1, 3)))
    return selector.split() if draw.chance(0.3) else [selector]
