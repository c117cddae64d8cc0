"""Which systems redquake runs on. It imports nothing that one of the others lacks."""

import sys

from redquake_core.errors import UsageError


def is_supported() -> bool:
    return sys.platform != "win32"


def check_platform() -> None:
    if not is_supported():
        raise UsageError("Windows is not supported: use Linux (WSL 2 or a container) or macOS")


def exit_unless_supported() -> None:
    try:
        check_platform()
    except UsageError as error:
        print(f"redquake: {error}", file=sys.stderr)
        sys.exit(2)
