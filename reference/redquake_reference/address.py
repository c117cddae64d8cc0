"""Where a node listens."""

import re

Address = tuple[str, int]

EVERY_ADDRESS = ("", "0.0.0.0", "::")

# No comma, space or line end, since hosts go into INFO and other such lists.
_HOST = re.compile(r"([\w:%-]{1,63}\.)*[\w:%-]{1,63}\.?", re.ASCII)


def parse_address(host: str, port: str) -> Address:
    if not _HOST.fullmatch(host):
        raise ValueError("the host is not a name or an address")
    if not re.fullmatch("[0-9]{1,5}", port) or int(port) > 65535:
        raise ValueError("the port is not a number up to 65535")
    return host, int(port)


def format_address(socket_name: tuple[object, ...] | None) -> str:
    host, port, *_ = socket_name or ("?", 0)  # None if the peer has already gone
    return f"[{host}]:{port}" if ":" in str(host) else f"{host}:{port}"
