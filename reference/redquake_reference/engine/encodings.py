"""The name of the form in which Redis would keep a value. We keep each type in one form only.

The name follows from what the value holds now, where Redis's also depends on what it once held.
"""

from collections.abc import Iterable, Sized
from itertools import chain

from redquake_reference.engine.arguments import is_integer
from redquake_reference.engine.config import Config
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.set import Set
from redquake_reference.engine.sorted_set import SortedSet
from redquake_reference.engine.values import List, Value, type_name

_EMBEDDED_BYTES = 44
_NODE_BYTES = (4096, 8192, 16384, 32768, 65536)  # for a list-max-listpack-size of -1 to -5
_HEADER_BYTES, _BYTES_PER_ITEM = 7, 2


def encoding_name(value: Value, config: Config) -> bytes:
    has_small_forms = config.profile.is_among("7.2")  # of lists, and of sets of text
    match value:
        case bytes():
            if len(value) > _EMBEDDED_BYTES:
                return b"raw"
            return b"int" if is_integer(value) else b"embstr"
        case bytearray():
            return b"raw"
        case List():
            fits = has_small_forms and _fits_one_node(value, config.list_node_size)
            return b"listpack" if fits else b"quicklist"
        case Set():
            if is_intset(value, config):
                return b"intset"
            fits = _fits(value, config.set_entries, value, config.set_value_bytes)
            return b"listpack" if has_small_forms and fits else b"hashtable"
        case SortedSet():
            fits = _fits(value, config.zset_entries, value, config.zset_value_bytes)
            return b"listpack" if fits else b"skiplist"
        case Hash():
            words = chain.from_iterable(value.items())
            if not _fits(value, config.hash_entries, words, config.hash_value_bytes):
                return b"hashtable"
            if not value.deadlines_ms:
                return b"listpack"
            return b"listpackex" if config.profile.release.server == "redis" else b"hashtable"
    return type_name(value)


def is_intset(members: Set, config: Config) -> bool:
    return len(members) <= config.intset_entries and all(map(is_integer, members))


def _fits(value: Sized, most_entries: int, words: Iterable[bytes], most_bytes: int) -> bool:
    return len(value) <= most_entries and all(len(word) <= most_bytes for word in words)


def _fits_one_node(items: List, size: int) -> bool:
    if size >= 0 and len(items) > max(1, size):
        return False
    most_bytes = _NODE_BYTES[1 if size >= 0 else min(-size, len(_NODE_BYTES)) - 1]
    spare_bytes = most_bytes - _HEADER_BYTES - _BYTES_PER_ITEM * len(items)
    return spare_bytes >= 0 and sum(map(len, items)) <= spare_bytes
