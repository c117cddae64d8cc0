"""Kinds of request that some servers mishandle. `triage/server_bugs.toml` names them."""

from collections.abc import Callable

from redquake_conformance.story.steps import Words, keys_of, name_of

_DIGEST_DIGITS = 16


def merges_no_source(command: Words) -> bool:
    return name_of(command) == "PFMERGE" and len(command) == 2


def stores_twice(command: Words) -> bool:
    return name_of(command) in ("GEORADIUS", "GEORADIUSBYMEMBER") and len(keys_of(command)) > 2


def gets_with_a_bad_digest(command: Words) -> bool:
    if name_of(command) != "SET":
        return False
    options = [word.upper() for word in command[3:]]
    digests = (options[at + 1] for at, word in enumerate(options[:-1]) if word[:3] == b"IFD")
    return b"GET" in options and any(len(digest) != _DIGEST_DIGITS for digest in digests)


def trims_roughly_by_id(command: Words) -> bool:
    """With a rule for the groups' references other than the usual KEEPREF."""
    if name_of(command) not in ("XADD", "XTRIM"):
        return False
    words = {word.upper() for word in command[2:]}
    return {b"MINID", b"~"} <= words and not words.isdisjoint((b"DELREF", b"ACKED"))


def fails_on_overflow(command: Words) -> bool:
    return name_of(command) == "BITFIELD" and b"FAIL" in map(bytes.upper, command[2:])


# Each name starts with its command.
REQUESTS: dict[str, Callable[[Words], bool]] = {
    "HINCRBYFLOAT": lambda command: name_of(command) == "HINCRBYFLOAT",
    "FUNCTION FLUSH": lambda command: name_of(command) == "FUNCTION FLUSH",
    "BITFIELD with OVERFLOW FAIL": fails_on_overflow,
    "HPERSIST": lambda command: name_of(command) == "HPERSIST",
    "PFMERGE with no source": merges_no_source,
    "GEORADIUS with two STOREs": stores_twice,
    "SET with GET and a bad digest": gets_with_a_bad_digest,
    "XADD or XTRIM with MINID ~ and DELREF or ACKED": trims_roughly_by_id,
}
