"""Stacks as a user wants them: without redquake's own frames."""

import os
from collections.abc import Iterable
from traceback import FrameSummary, extract_stack, walk_stack
from types import FrameType

_STANDARD_LIBRARY = (os.__file__.removesuffix("os.py"), "<")
_INSTALLED = ("/site-packages/", "/dist-packages/")
_OURS = ("/redquake_worlds/", "/redquake_chaos/")


def is_installed(filename: str) -> bool:
    return filename.startswith(_STANDARD_LIBRARY) or any(each in filename for each in _INSTALLED)


def is_standard(filename: str) -> bool:
    is_a_package = any(each in filename for each in _INSTALLED)
    return filename.startswith(_STANDARD_LIBRARY) and not is_a_package


def is_ours(filename: str) -> bool:
    return any(each in filename for each in _OURS)


def without_ours(stack: Iterable[FrameSummary]) -> list[FrameSummary]:
    return [frame for frame in stack if not is_ours(frame.filename)]


def innermost_place(stack: Iterable[FrameSummary]) -> str:
    """To end a sentence with: the last line of a library, and the user's own that led there."""
    frames = [each for each in without_ours(stack) if not is_standard(each.filename)]
    own = [each for each in frames if not is_installed(each.filename)]
    places = dict.fromkeys(
        f"{each.filename}, line {each.lineno}" for each in frames[-1:] + own[-1:]
    )
    return f" ({'; from '.join(places)})" if places else ""


def place_of(frame: FrameType | None) -> str:
    return innermost_place(extract_stack(frame))


def is_in_debugger(frame: FrameType | None) -> bool:
    return any(each.f_code.co_filename.endswith("/bdb.py") for each, _ in walk_stack(frame))
