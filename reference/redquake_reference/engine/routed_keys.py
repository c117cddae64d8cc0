"""The keys by which a cluster routes a command.

They are those of the command table, except where the command is malformed or repeats an option.
"""

import re
from collections.abc import Container, Sequence

from redquake_reference.engine.option_keys import option_values
from redquake_reference.engine.quirks import Quirk
from redquake_reference.engine.quirks.cluster import ClusterQuirk
from redquake_reference.engine.table import Command, CountedKeys

_LEADING_DIGITS = re.compile(rb"\s*\+?0*(\d{1,9})(?!\d)")
_SORT_OPTION_WORDS = {b"LIMIT": 2, b"GET": 1, b"BY": 1}
_XREAD_OPTION_WORDS = {b"BLOCK": 1, b"COUNT": 1, b"GROUP": 2, b"NOACK": 0}


def routed_keys(
    command: Command, arguments: Sequence[bytes], quirks: Container[Quirk] = ()
) -> Sequence[bytes]:
    if command.name == "SUNSUBSCRIBE" and ClusterQuirk.SUNSUBSCRIBE_IS_NOT_ROUTED in quirks:
        return ()
    if isinstance(command.key_positions, CountedKeys):
        return _counted(command.key_positions, arguments)
    if command.name == "SORT":
        return _sorted_and_stored(arguments)
    if command.name == "SORT_RO":
        return arguments[1:2]
    if command.name.startswith("XREAD") and not _lists_streams_evenly(arguments):
        is_routed = ClusterQuirk.MALFORMED_XREAD_IS_ROUTED in quirks
        return _after_streams(arguments, 1 if command.name == "XREAD" else 4) if is_routed else ()
    if command.name in ("GEORADIUS", "GEORADIUSBYMEMBER"):
        stores = [*option_values(arguments, 5, (b"STORE", b"STOREDIST"))]
        counted = stores[-1:]
        if len(stores) > 1 and ClusterQuirk.OVERRIDDEN_STORE_IS_ROUTED in quirks:
            counted += {arguments[at - 1].upper(): at for at in reversed(stores)}.values()
        return [arguments[position] for position in (1, *counted)]
    return command.keys(arguments)


def _counted(finder: CountedKeys, arguments: Sequence[bytes]) -> Sequence[bytes]:
    """With a count that cannot be right there are none, so any node reports the mistake."""
    digits = _LEADING_DIGITS.match(arguments[finder.count_at])
    count, rest = int(digits[1]) if digits else 0, arguments[finder.count_at + 1 :]
    if not 0 < count <= len(rest):
        return ()
    return [*rest[:count], arguments[1]] if finder.destination else rest[:count]


def _lists_streams_evenly(arguments: Sequence[bytes]) -> bool:
    position = 1
    while position < len(arguments) and arguments[position].upper() in _XREAD_OPTION_WORDS:
        position += 1 + _XREAD_OPTION_WORDS[arguments[position].upper()]
    rest = arguments[position:]
    return len(rest) % 2 == 1 and rest[0].upper() == b"STREAMS"


def _after_streams(arguments: Sequence[bytes], first: int) -> Sequence[bytes]:
    for position in range(first, len(arguments)):
        if arguments[position].upper() == b"STREAMS":
            rest = arguments[position + 1 :]
            return rest[: len(rest) // 2]
    return ()


def crosses_databases(command: Command, arguments: Sequence[bytes]) -> bool:
    if command.name == "COPY":
        return any(arguments[at] != b"0" for at in option_values(arguments, 3, (b"DB",)))
    return command.name == "MOVE"


def _sorted_and_stored(arguments: Sequence[bytes]) -> Sequence[bytes]:
    """Patterns are no keys here: a cluster refuses those of other slots."""
    destination: Sequence[bytes] = ()
    position = 2
    while position < len(arguments) - 1:
        option = arguments[position].upper()
        if option == b"STORE":
            destination = [arguments[position + 1]]
        position += 1 + _SORT_OPTION_WORDS.get(option, 0)
    return [arguments[1], *destination]
