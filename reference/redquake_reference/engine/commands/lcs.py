"""LCS: the longest common subsequence of two strings."""

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, integer
from redquake_reference.engine.context import Context
from redquake_reference.engine.table import READS, TWO_KEYS, Group
from redquake_reference.engine.values import Structure
from redquake_reference.wire import Error, Map, Reply

command = Group("string")

_MAX_CELLS = 128 * 1024 * 1024


@command("LCS", -3, READS, TWO_KEYS, since="7.0.0")
def lcs(ctx: Context, first_key: bytes, second_key: bytes, *words: bytes) -> Reply:
    if any(isinstance(ctx.db.get(key), Structure) for key in (first_key, second_key)):
        raise Error("ERR The specified keys must contain string values")
    first, second = (bytes(ctx.string(key) or b"") for key in (first_key, second_key))
    flags, min_length = set(), 0
    options = Options(words)
    for option in options:
        if option in (b"LEN", b"IDX", b"WITHMATCHLEN"):
            flags.add(option)
        elif option == b"MINMATCHLEN":
            min_length = integer(options.value())
        else:
            raise Error(errors.SYNTAX)
    if flags >= {b"LEN", b"IDX"}:
        raise Error("ERR If you want both the length and indexes, please just use IDX.")
    if (len(first) + 1) * (len(second) + 1) > _MAX_CELLS:
        raise Error("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")

    runs = _common_runs(first, second)
    total = sum(length for _, _, length in runs)
    if b"LEN" in flags:
        return total
    if b"IDX" not in flags:
        return b"".join(first[start : start + length] for start, _, length in reversed(runs))
    shown = 3 if b"WITHMATCHLEN" in flags else 2
    matches = [
        [[i, i + length - 1], [j, j + length - 1], length][:shown]
        for i, j, length in runs
        if length >= min_length
    ]
    return Map([b"matches", matches, b"len", total])


def _common_runs(first: bytes, second: bytes) -> list[tuple[int, int, int]]:
    """Each unbroken run as its start in both strings and its length, the last run first."""
    # Bit-parallel table: bit j of row i is clear where the length grows from column j to j + 1.
    places = [0] * 256
    for j, byte in enumerate(second):
        places[byte] |= 1 << j
    every_column = (1 << len(second)) - 1
    rows = [every_column]
    for byte in first:
        hits = rows[-1] & places[byte]
        rows.append(((rows[-1] + hits) | (rows[-1] - hits)) & every_column)

    runs: list[tuple[int, int, int]] = []
    i, j = len(first), len(second)
    while i and j:
        if first[i - 1] == second[j - 1]:
            length = runs.pop()[2] if runs and runs[-1][:2] == (i, j) else 0
            i, j = i - 1, j - 1
            runs.append((i, j, length + 1))
        elif rows[i] >> (j - 1) & 1:
            j -= 1
        else:
            i -= 1
    return runs
