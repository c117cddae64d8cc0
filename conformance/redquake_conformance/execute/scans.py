"""A scan as one step: its cursor is followed to the end."""

from collections.abc import Callable

from redquake_conformance.replies import plain
from redquake_conformance.story.steps import Words, name_of
from redquake_reference.wire import Reply, Unordered

SCANS = frozenset({"SCAN", "HSCAN", "SSCAN", "ZSCAN"})
MAX_SCAN_PAGES = 100_000


def _asks_for_names_alone(command: Words) -> bool:
    options = map(bytes.upper, command[3:])
    for option in options:
        if option in (b"NOVALUES", b"NOSCORES"):
            return True
        next(options, None)  # its value
    return False


def whole_scan(command: Words, call: Callable[[Words], Reply], *, is_model: bool = False) -> Reply:
    """Follow the cursor to the end. Gives one page that holds each name, or each pair, once."""
    name = name_of(command)
    cursor_at = 1 if name == "SCAN" else 2
    width = 1 if name in ("SCAN", "SSCAN") or _asks_for_names_alone(command) else 2
    elements: dict[bytes, list[Reply]] = {}
    for _ in range(MAX_SCAN_PAGES):
        page = call(command)
        if not (isinstance(page, list) and len(page) == 2):
            return page
        first_item, items = page
        cursor = plain(first_item)
        if not (isinstance(cursor, bytes) and isinstance(items, list)):
            return page
        for index in range(0, len(items), width):
            elements[repr(plain(items[index])).encode()] = items[index : index + width]
        if cursor == b"0":
            break
        command = (*command[:cursor_at], cursor, *command[cursor_at + 1 :])
    listing = Unordered if is_model else type(items)
    return [first_item, listing(each if width == 2 else each[0] for each in elements.values())]
