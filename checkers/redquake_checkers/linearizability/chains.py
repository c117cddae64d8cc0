"""A register's values, when each has one writer, and the chains that compare-and-sets make."""

from collections.abc import Hashable, Iterator

import msgspec

from redquake_checkers.operations import Operation

# Stands for the write of the initial value.
START = Operation(None, "start", None, None, None, call=-2, line=0, value_line=0, type="ok", ret=-1)


class Version(msgspec.Struct, gc=False):
    value: Hashable
    writer: Operation
    replaces: Hashable  # NOTHING for a plain write
    first_done: Operation  # of the writer and the reads
    last_begun: Operation
    successor: "Version | None" = None
    took_effect: bool = False


class Zone(msgspec.Struct, gc=False):
    first_return: int
    last_call: int
    head: Version
    early: Version  # the versions that have those two operations
    late: Version


def onwards(version: Version | None) -> Iterator[Version]:
    while version is not None:
        yield version
        version = version.successor
