"""Kinds of request that some servers mishandle. `triage/server_bugs.toml` names them."""

from collections.abc import Callable

from redquake_conformance.story.steps import Words, keys_of, name_of

_DIGEST_DIGITS = 16


def merges_no_source(command: Words) -> bool:
    return name_of(command) == "PFMERGE" and len(command) == 2


def stores_twice(command: Words) -> bool:
    return name_of(command) in ("GEORADIUS", "GEORADIUSBYMEMBER") and len(keys_of(command)) > 2


def gets_with_a_bad_digest(command: Words) -> bool:
    options = [word.upper() for word in command[3:]]
    digests = (options[at + 1] for at, word in enumerate(options[:-1]) if word[:3] == b"IFD")
    is_bad = any(len(digest) != _DIGEST_DIGITS for digest in digests)
    return name_of(command) == "SET" and b"GET" in options and is_bad


def adds_and_trims_roughly_by_id(command: Words) -> bool:
    """With a rule for the groups' references other than the usual KEEPREF."""
    words = {word.upper() for word in command[2:]}
    has_rule = not words.isdisjoint((b"DELREF", b"ACKED"))
    return name_of(command) == "XADD" and has_rule and {b"MINID", b"~"} <= words


REQUESTS: dict[str, Callable[[Words], bool]] = {
    each.__name__: each
    for each in (
        merges_no_source,
        stores_twice,
        gets_with_a_bad_digest,
        adds_and_trims_roughly_by_id,
    )
}
