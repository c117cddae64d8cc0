"""Keys, mostly of the type that the command is for, and the names of databases and channels."""

from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.pools.numbers import NOT_INTEGERS
from redquake_conformance.generate.pools.registry import POOLS, menu, pool
from redquake_conformance.target.safety import NO_SUCH_DATABASE

CHANNELS = menu("ch1 ch2 ch3")
KEY_KINDS = {
    "string": ("string",),
    "list": ("list",),
    "hash": ("hash",),
    "set": ("set",),
    "zset": ("zset",),
    "scored": ("zset", "set"),
    "sortable": ("list", "set", "zset"),
    "stream": ("stream",),
    "sketch": ("sketch",),
    "filter": ("MBbloom--",),
    "key": ("string", "list", "hash", "set", "zset", "stream", "sketch"),
    "fresh": ("none",),
    "destination": (),
}
_KEY_PATTERNS = menu(r"k* k? k[1-2] k[^1] k[13] k1* k*1 k\1 k?? k[2-1] k[]")


def _register(name: str, kinds: tuple[str, ...]) -> None:
    def counted(draw: Draw) -> list[bytes]:
        keys = [draw.key(*kinds) for _ in range(draw.pick((1, 2, 2, 2, 3, 4)))]
        wrong = (b"0", b"-1", b"%d" % (len(keys) + 1), b"%d" % (len(keys) - 1), b"x")
        return [draw.mix([b"%d" % len(keys)], faults=wrong), *keys]

    POOLS[name] = lambda draw: (draw.key(*kinds),)
    POOLS[f"counted_{name}"] = counted


for _name, _kinds in KEY_KINDS.items():
    _register(_name, _kinds)


@pool
def database(draw: Draw) -> bytes:
    usable = [b"%d" % number for number in draw.databases]
    return draw.mix(usable, faults=(b"-1", b"%d" % NO_SUCH_DATABASE, *NOT_INTEGERS))


@pool
def key_pattern(draw: Draw) -> bytes:
    return draw.mix([b"k*", *_KEY_PATTERNS])


@pool
def channel(draw: Draw) -> bytes:
    return draw.mix(CHANNELS, [b"ch1*", b"ch4 \r\n\x00\xff"]) + draw.tag


@pool
def channel_pattern(draw: Draw) -> bytes:
    return b"ch" + key_pattern(draw)[1:]


@pool
def sort_pattern(draw: Draw) -> bytes:
    """With a list of digits, `k*` looks at the run's other keys."""
    if draw.tag and draw.chance(0.3):  # a cluster takes only those of the key's own slot
        return draw.pick(menu("k%b* k%b*->a k*%b")) % draw.tag
    return draw.pick(menu("k* k* k*->a k*->b k9* # nosort"))
