"""Hash slots, as a cluster and a proxy both compute them."""

from binascii import crc_hqx

SLOTS = 16384


def hashed_part(key: bytes) -> bytes:
    """What lies between the first `{` and the next `}`, or the whole key if that is nothing."""
    tag, closed, _ = key.partition(b"{")[2].partition(b"}")
    return tag if closed and tag else key


def key_slot(key: bytes) -> int:
    return crc_hqx(hashed_part(key), 0) % SLOTS


def even_shares(count: int) -> list[range]:
    """The slots of each primary in a new cluster."""
    edges = [round(SLOTS * number / count) for number in range(count + 1)]
    return list(map(range, edges, edges[1:]))
