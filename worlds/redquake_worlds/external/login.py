"""The password in `REDISCLI_AUTH`, which keeps it out of `ps`."""

import os
from contextlib import closing, suppress
from dataclasses import replace

from redquake_reference.wire import Error
from redquake_worlds.external.address import MASK, Address, parse_address
from redquake_worlds.external.connection import (
    PATIENT_SECONDS,
    Broken,
    TargetConnection,
    Unreachable,
)
from redquake_worlds.options import PASSWORD_VARIABLE


def address_to_log_in(url: str) -> Address:
    """The URL's own password comes first.

    The variable may be meant for another server, so one that asks for no password is not sent it.
    """
    address = parse_address(url)
    password = os.fsencode(os.environ.get(PASSWORD_VARIABLE, ""))
    if not password or address.password not in (None, b"", MASK):
        return address
    if not address.user and _is_open(address):
        return replace(address, password=None)
    return replace(address, password=password)


def _is_open(address: Address) -> bool:
    anonymous = replace(address, password=None, database=0)
    with (
        suppress(Broken, Unreachable),
        closing(TargetConnection(anonymous, PATIENT_SECONDS)) as line,
    ):
        return not isinstance(line.call(b"PING"), Error)
    return False
