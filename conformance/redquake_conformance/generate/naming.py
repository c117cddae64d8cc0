"""The names of a run's keys, which decide the shards that they fall on."""

from random import Random
from string import ascii_lowercase
from typing import NamedTuple

KEYS = (b"k1", b"k2", b"k3", b"k4", b"k5")
# A weak hash puts names that differ only in their last byte on one shard of a proxy.
_SPREAD_KEYS = (b"k1:north", b"k2:south", b"k3:east", b"k4:west", b"k5:centre")
_ODD_KEYS = (b"k6 \r\n\x00\xff*", b"k7{}" + b"x" * 200, b"k1:K")
_ODD_TAGGED_KEYS = (b"k6%b \r\n\x00\xff*", b"k7%b{x}", b"k8}%b}")

_STYLES = ("plain", "plain", "spread", "spread", "spread", "one tag")
_STYLES_FOR_SHARDS = (*["one tag"] * 7, "some tagged", "some tagged", "spread")


class Naming(NamedTuple):
    keys: list[bytes]
    tag: bytes = b""  # with its braces


def draw_naming(random: Random, *, is_sharded: bool = False) -> Naming:
    style = random.choice(_STYLES_FOR_SHARDS if is_sharded else _STYLES)
    count, has_odd_key = random.choice((2, 3, 4, 5, 5)), random.random() < 0.1
    if style in ("plain", "spread"):
        keys = (KEYS if style == "plain" else _SPREAD_KEYS)[:count]
        return Naming([*keys, *[random.choice(_ODD_KEYS)] * has_odd_key])
    tag = b"{%b}" % "".join(random.choices(ascii_lowercase, k=2)).encode()
    tagged = count if style == "one tag" else (count + 1) // 2
    odd_keys = [random.choice(_ODD_TAGGED_KEYS) % tag] * has_odd_key
    return Naming(
        [*(key + tag for key in KEYS[:tagged]), *_SPREAD_KEYS[tagged:count], *odd_keys], tag
    )
