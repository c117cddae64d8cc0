"""HELP for commands that have subcommands."""

from redquake_reference.engine.context import Context
from redquake_reference.engine.table import NO_KEYS, Group
from redquake_reference.wire import Loose, Reply, Status


def add_help(group: Group, name: str, *, since: str) -> None:
    @group(f"{name} HELP", 2, keys=NO_KEYS, since=since)
    def list_subcommands(ctx: Context) -> Reply:
        lines = [b"%b takes these subcommands:" % name.encode()]
        lines += sorted(group.table[name.encode()].subcommands)
        return Loose([Status(line) for line in lines], _is_text)


def _is_text(seen: object) -> bool:
    return isinstance(seen, list) and bool(seen) and all(isinstance(line, bytes) for line in seen)
