"""DEBUG: the few of Redis's switches that tests of a server commonly need."""

from redquake_reference.engine.arguments import integer
from redquake_reference.engine.commands.persistence import reload
from redquake_reference.engine.context import Context
from redquake_reference.engine.table import ADMIN, NO_KEYS, NO_MULTI, Group
from redquake_reference.wire import OK, Error, Reply

command = Group("server", NO_KEYS)


@command("DEBUG", -2, ADMIN | NO_MULTI, since="1.0.0")
def debug(ctx: Context, action: bytes, *words: bytes) -> Reply:
    match action.upper(), *words:
        case [b"RELOAD"]:
            reload(ctx, saves_first=True)
        case [b"LOADAOF"]:
            reload(ctx, saves_first=False)
        case [b"SET-ACTIVE-EXPIRE", switch]:
            ctx.engine.expires_actively = integer(switch) != 0
            ctx.engine.next_deadline_ms = ctx.now_ms
        case [b"QUICKLIST-PACKED-THRESHOLD", _]:
            pass  # our lists have no nodes
        case _:
            raise Error(
                "ERR DEBUG takes RELOAD, LOADAOF, SET-ACTIVE-EXPIRE or QUICKLIST-PACKED-THRESHOLD"
            )
    return OK
