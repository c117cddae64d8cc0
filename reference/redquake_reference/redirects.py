"""The errors with which a cluster sends a command elsewhere, or turns it down."""

from typing import NamedTuple

from redquake_reference.address import Address
from redquake_reference.wire import Error

REDIRECT_CODES = ("MOVED", "ASK", "TRYAGAIN")
ROUTING_CODES = (*REDIRECT_CODES, "CROSSSLOT")


class Redirect(NamedTuple):
    code: str
    slot: int
    endpoint: Address  # with no host, it is that of the node that answered

    def as_error(self) -> Error:
        host, port = self.endpoint
        return Error(f"{self.code} {self.slot} {host}:{port}")


def redirect_in(reply: object) -> Redirect | None:
    """A well-formed MOVED or ASK."""
    match reply.message.split(" ") if isinstance(reply, Error) else None:
        case ["MOVED" | "ASK" as code, slot, place] if _is_number(slot):
            host, _, port = place.rpartition(":")
            if _is_number(port):
                return Redirect(code, int(slot), (host.strip("[]"), int(port)))
    return None


def is_redirect(reply: object) -> bool:
    return isinstance(reply, Error) and reply.code in REDIRECT_CODES


def _is_number(word: str) -> bool:
    return word.isascii() and word.isdigit() and len(word) <= 5
