"""The words that fill a command: each pool is a function, which the grammar calls by its name."""

from redquake_conformance.generators.pools import (
    bits,
    geo,
    keys,
    numbers,
    scores,
    scripts,
    streams,
    texts,
)
from redquake_conformance.generators.pools.registry import POOLS

__all__ = ["POOLS", "bits", "geo", "keys", "numbers", "scores", "scripts", "streams", "texts"]
