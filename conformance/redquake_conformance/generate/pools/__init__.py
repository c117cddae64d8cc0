"""The words that fill a command: each pool is a function, which the grammar calls by its name."""

from redquake_conformance.generate.pools import (
    bits,
    functions,
    geo,
    keys,
    numbers,
    scores,
    scripts,
    streams,
    texts,
    users,
)
from redquake_conformance.generate.pools.registry import POOLS

__all__ = [
    "POOLS",
    "bits",
    "functions",
    "geo",
    "keys",
    "numbers",
    "scores",
    "scripts",
    "streams",
    "texts",
    "users",
]
