"""What is asked of a target before any story: what it is, and whether it will keep our keys."""

from contextlib import closing, suppress

from redquake_core.text import printable
from redquake_reference.wire import Error
from redquake_worlds.target.address import Address
from redquake_worlds.target.lodging import Lodging
from redquake_worlds.world import WorldError

_TRIAL_KEYS = 16
_COUNT_KEYS = (
    b"local n = 0 for _, k in ipairs(KEYS) do n = n + redis.call('EXISTS', k) end return n"
)


def survey(target: Address) -> str:
    """Such as "Redis 7.0.15 at redis://host". Raises `WorldError` if no story can play there."""
    with closing(Lodging(target)) as lodging:
        _check_it_keeps_keys(lodging)
        return f"{_name_of(lodging)} at {target.shown}"


def _check_it_keeps_keys(lodging: Lodging) -> None:
    shown = lodging.address.shown
    keys = [lodging.prefix + b"trial-%d" % number for number in range(_TRIAL_KEYS)]
    if isinstance(refusal := lodging.call_all([(b"DEL", keys[0])])[0], Error):
        raise WorldError(f"{shown} will not let us write and delete keys: {refusal.message}")
    for key in keys:
        lodging.note(key)
    for reply in lodging.call_all([(b"SET", key, b"1") for key in keys]):
        if isinstance(reply, Error):
            raise WorldError(f"{shown} will not let us write keys: {reply.message}")
    found = None
    with suppress(WorldError):  # a proxy may hang up on what it lacks
        [found] = lodging.call_all([(b"EVAL", _COUNT_KEYS, b"%d" % len(keys), *keys)])
    if isinstance(found, int) and found != len(keys):
        raise WorldError(
            f"{shown} does not keep keys with one hash tag on one shard, as stories need; "
            'for twemproxy, set hash_tag: "{}"'
        )


def _name_of(lodging: Lodging) -> str:
    info = None
    with suppress(WorldError):
        [info] = lodging.call_all([(b"INFO", b"server")])
    lines = info.decode("latin-1").splitlines() if isinstance(info, bytes) else []
    fields = dict(line.split(":", 1) for line in lines if ":" in line)
    for maker in (fields.get("server_name", "redis"), "redis"):
        if version := fields.get(f"{maker}_version"):
            return printable(f"{maker.capitalize()} {version}")
    return "the server"
