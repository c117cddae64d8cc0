"""Commands that save, load and stop. They need the server's storage."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redquake_core.errors import UsageError
from redquake_reference.engine import errors
from redquake_reference.engine.arguments import one_of
from redquake_reference.engine.context import Context
from redquake_reference.engine.surroundings import Storage
from redquake_reference.engine.table import ADMIN, NO_KEYS, NO_MULTI, Group
from redquake_reference.wire import OK, Error, Loose, Reply, Several, Status

command = Group("server", NO_KEYS)


def _storage(ctx: Context) -> Storage:
    if ctx.engine.storage is None:
        raise Error(f"ERR {errors.NO_FOLDER}")
    return ctx.engine.storage


@contextmanager
def _as_error_reply() -> Iterator[None]:
    try:
        yield
    except (OSError, UsageError) as error:
        raise Error(f"ERR {error!s}".encode("ascii", "replace").decode()) from None


@command("SAVE", 1, ADMIN | NO_MULTI, since="1.0.0")
def save(ctx: Context) -> Reply:
    with _as_error_reply():
        _storage(ctx).save()
    return OK


@command("BGSAVE", -1, ADMIN, since="1.0.0")
def bgsave(ctx: Context, *options: bytes) -> Reply:
    if options:
        one_of(b" ".join(options), b"SCHEDULE")
    _storage(ctx).save_soon()
    return Status(b"Background saving started")


@command("BGREWRITEAOF", 1, ADMIN, since="1.0.0")
def bgrewriteaof(ctx: Context) -> Reply:
    _storage(ctx).save_soon()
    return Status(b"Background append only file rewriting started")


@command("LASTSAVE", 1, since="1.0.0")
def lastsave(ctx: Context) -> Reply:
    storage = ctx.engine.storage
    saved_ms = ctx.engine.started_ms if storage is None else storage.saved_ms
    return Loose(saved_ms // 1000, lambda seen: isinstance(seen, int))


@command("CONFIG REWRITE", 2, ADMIN, since="2.8.0")
def keep_role(ctx: Context) -> Reply:
    if ctx.engine.storage is None:
        raise Error("ERR The server is running without a config file")
    with _as_error_reply():
        ctx.engine.storage.keep_role()
    return OK


def reload(ctx: Context, *, saves_first: bool) -> None:
    with _as_error_reply():
        if saves_first:
            _storage(ctx).save()
        _storage(ctx).reload()


@command("SHUTDOWN", -1, ADMIN | NO_MULTI, since="1.0.0")
def shutdown(ctx: Context, *words: bytes) -> Reply:
    options = {one_of(word, b"NOSAVE", b"SAVE", b"NOW", b"FORCE", b"ABORT") for word in words}
    if options >= {b"SAVE", b"NOSAVE"} or options > {b"ABORT"}:
        raise Error(errors.SYNTAX)
    if b"ABORT" in options:
        raise Error("ERR No shutdown in progress.")
    engine, saves = ctx.engine, b"NOSAVE" not in options
    if engine.storage and saves and (b"SAVE" in options or not engine.config.appendonly):
        with suppress(OSError) if b"FORCE" in options else _as_error_reply():
            engine.storage.save()
    ctx.client.closing = True
    engine.shut_down(saves)
    return Several()
