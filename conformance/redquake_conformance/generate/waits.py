"""Stories of blocked clients. Data comes in the end, which shows whether a client still waited."""

from collections.abc import Iterator, Sequence
from itertools import permutations, product, zip_longest
from typing import NamedTuple

from redquake_conformance.generate.command_set import CommandSet
from redquake_conformance.generate.moves import with_short_timeout
from redquake_conformance.generate.templates import can_send, steps_of
from redquake_conformance.generate.varied_forms import suffixed
from redquake_conformance.story.steps import Step


class _Group(NamedTuple):
    first: str
    feed: str  # gives k1 data
    least: str  # gives it one element
    waits: Sequence[str]
    events: Sequence[str]  # in them, OTHER gives data to k2


_GROUPS = {
    "list": _Group(
        "",
        "RPUSH k1 a b c",
        "RPUSH k1 z",
        (
            *("BLPOP k1 0", "BRPOP k3 k1 0", "BRPOPLPUSH k1 k3 0", "BLMOVE k1 k3 LEFT RIGHT 0"),
            *("BLMPOP 0 2 k3 k1 RIGHT COUNT 2", "BLMOVE k1 k1 RIGHT LEFT 0", "BLPOP k1 k1 0"),
        ),
        (
            *("LPUSH k1 a", "OTHER; LMOVE k2 k1 LEFT LEFT", "OTHER; RPOPLPUSH k2 k1"),
            *("OTHER; SORT k2 ALPHA STORE k1", "2> BLMOVE k2 k1 LEFT LEFT 0; OTHER"),
            *("2> BLPOP k3 0", "MULTI; FEED; RPUSH k3 d; EXEC", "ZADD k1 1 a; DEL k1"),
        ),
    ),
    "sorted-set": _Group(
        "",
        "ZADD k1 1 a 2 b 3 c",
        "ZADD k1 9 z",
        ("BZPOPMIN k1 0", "BZPOPMAX k3 k1 0", "BZMPOP 0 1 k1 MIN", "BZMPOP 0 2 k3 k1 MAX COUNT 2"),
        (
            *("ZINCRBY k1 1 a", "GEOADD k1 13 38 a", "OTHER; ZRANGESTORE k1 k2 0 -1"),
            *(f"OTHER; {name}STORE k1 1 k2" for name in ("ZUNION", "ZINTER", "ZDIFF")),
            "GEOADD k2 13 38 a; GEOSEARCHSTORE k1 k2 FROMMEMBER a BYRADIUS 1 km",
            "GEOADD k2 13 38 a; GEORADIUSBYMEMBER k2 a 1 km STORE k1",
            *("MULTI; FEED; ZADD k3 4 d; EXEC", "RPUSH k1 a; DEL k1"),
        ),
    ),
    "stream": _Group(
        "XGROUP CREATE k1 g $ MKSTREAM; XGROUP CREATE k3 g $ MKSTREAM",
        "XADD k1 5-* f a",
        "XADD k1 5-1 f z",
        (
            *("XREADGROUP GROUP g c BLOCK 0 STREAMS k1 >", "XREAD BLOCK 0 STREAMS k1 $"),
            "XREADGROUP GROUP g d COUNT 1 NOACK BLOCK 0 STREAMS k3 k1 > >",
            "XREAD COUNT 1 BLOCK 0 STREAMS k3 k1 $ 5-0",
        ),
        (
            *("UNLINK k1", "RENAME k1 k2", "EXPIRE k1 -1", "XGROUP DESTROY k1 g", "MOVE k1 DB2"),
            *("XGROUP DELCONSUMER k1 g c", "XGROUP SETID k1 g 9-1", "XTRIM k1 MAXLEN 0"),
            *("XADD k1 MAXLEN 0 4-1 f a", "MULTI; XADD k1 4-1 f a; XDEL k1 4-1; EXEC"),
            *("PEXPIRE k1 80; +90 EXISTS k1", "XSETID k1 4-1"),
        ),
    ),
}
_ANY_EVENTS = (
    *("DEL k1", "SET k1 a; DEL k1", "OTHER; RENAME k2 k1", "MULTI; FEED; DEL k1; EXEC"),
    *("SET k3 a", "OTHER; COPY k2 k1 REPLACE", "MULTI; FEED; FEED; FEED; EXEC", "FLUSHDB"),
    *("SET k2 a; RENAME k2 k1", "OTHER; RENAMENX k2 k1", "SCRIPTED", "FLUSHALL"),
    *("OTHER; DUMP k2; RESTORE k1 0 DUMPED REPLACE", "2> WATCH k1 k3; FEED; 2> MULTI; 2> EXEC"),
    *("2> SELECT DB2; 2> FEED; 2> MOVE k1 DB1", "2> SELECT DB2; 2> FEED; SWAPDB DB1 DB2"),
)
_LOGIN = "ACL SETUSER USER on nopass +@all ~*; 1> AUTH USER a"
_LOSSES = ("ACL SETUSER USER resetkeys", "ACL SETUSER USER -@blocking", "ACL DELUSER USER")


def wait_stories(command_set: CommandSet, tag: bytes) -> Iterator[list[Step]]:
    """Each sort of story takes its turn, and each event meets one wait before any meets two."""
    groups = [group for name, group in _GROUPS.items() if name in command_set.groups]
    sorts = [sort(group) for sort in (_events, _queues, _timeouts) for group in groups]
    sorts += [_mixed_queues(groups), *(_losses(g) for g in groups if "acl" in command_set.groups)]
    for text in filter(None, (text for turn in zip_longest(*sorts) for text in turn)):
        steps = steps_of(text, command_set.target)
        if all(can_send(step.command, command_set) for step in steps):
            yield [step._replace(command=suffixed(step.command, tag)) for step in steps]


def _story(group: _Group, *lines: str) -> str:
    name, key, rest = group.feed.split(" ", 2)
    text = "; ".join([group.first, *lines, group.feed])
    text = text.replace("SCRIPTED", f"EVAL CALL 1 {key} {name} {rest}")
    return text.replace("FEED", group.feed).replace("OTHER", group.feed.replace("k1", "k2"))


def _events(group: _Group) -> Iterator[str]:
    for lap in range(len(group.waits)):
        for at, event in enumerate((*_ANY_EVENTS, *group.events), lap):
            protocol = "1> HELLO 3" if lap % 2 else ""
            yield _story(group, protocol, f"1> {group.waits[at % len(group.waits)]}", event)


def _queues(group: _Group) -> Iterator[str]:
    """Data for one of two that wait, and then for both."""
    for one, other in product(group.waits[:5], repeat=2):
        yield _story(
            group, f"1> {one}", f"2> {other}", group.least, f"1> {one}", "MULTI; FEED; FEED; EXEC"
        )


def _mixed_queues(groups: Sequence[_Group]) -> Iterator[str]:
    """The one in front waits for another type."""
    for front, back in permutations(groups, 2):
        ahead = front.waits[1 if front.first else 0]
        for wait, event in product(back.waits[:2], ("", "DEL k1")):
            yield f"1> {ahead}; " + _story(back, f"2> {wait}", event)


def _timeouts(group: _Group) -> Iterator[str]:
    """A client that has timed out must take nothing, and can wait again."""
    for at, wait in enumerate(group.waits[:5]):
        short = b" ".join(with_short_timeout(tuple(wait.encode().split()))).decode()
        protocol = "1> HELLO 3" if at % 2 else ""
        yield _story(group, protocol, f"1> {short}", "FEED; DEL k1", group.first, f"1> {wait}")


def _losses(group: _Group) -> Iterator[str]:
    for loss, wait in zip(_LOSSES, group.waits, strict=False):
        yield _story(group, _LOGIN, f"1> {wait}", loss)
