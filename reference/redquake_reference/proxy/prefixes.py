"""Placement by how a key begins."""

from collections.abc import Iterable, Mapping

from redquake_reference.proxy.hashing import Modulo
from redquake_reference.slots import hashed_part


class Prefixes:
    """The longest rule that the key fits, or else its hash tag.

    A key that fits no rule is hashed by its tag, or else by what comes before its first colon.
    """

    def __init__(self, rules: Mapping[bytes, str], names: Iterable[str], signed: bool) -> None:
        self._rules = sorted(rules.items(), key=lambda rule: -len(rule[0]))
        self._hashed = Modulo(names, signed)

    def __call__(self, key: bytes) -> str:
        tag = hashed_part(key)
        for prefix, name in self._rules:
            if key.startswith(prefix) or tag.startswith(prefix):
                return name
        return self._hashed(key.partition(b":")[0] if tag == key else key)
