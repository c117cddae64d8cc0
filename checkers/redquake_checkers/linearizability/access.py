"""What an operation does to one register."""

from collections.abc import Hashable

from redquake_checkers.operations import Operation

NOTHING = object()

# The operation, the value that it must find, and the one that it leaves. Either may be NOTHING.
Access = tuple[Operation, Hashable, Hashable]
