"""The filters by which CLIENT KILL and CLIENT LIST choose connections."""

from collections.abc import Callable, Sequence

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, integer, one_of
from redquake_reference.engine.client import Client
from redquake_reference.engine.client_info import flags_of
from redquake_reference.engine.context import Context
from redquake_reference.engine.quirks.connections import ConnectionQuirk
from redquake_reference.wire import Error

_Filter = Callable[[Client], bool]

_TYPES = (b"normal", b"pubsub", b"master", b"replica")
_TEXTS: dict[bytes, Callable[[Client], bytes]] = {
    b"ADDR": lambda client: client.address.encode(),
    b"LADDR": lambda client: client.local_address.encode(),
    b"IP": lambda client: client.address.rpartition(":")[0].strip("[]").encode(),
    b"NAME": lambda client: client.name,
    b"LIB-NAME": lambda client: client.library.get(b"LIB-NAME", b""),
    b"LIB-VER": lambda client: client.library.get(b"LIB-VER", b""),
}
_OLDEST = (b"ID", b"TYPE", b"ADDR", b"LADDR", b"USER", b"SKIPME")
_NEGATED = {b"NOT-" + name for name in (*_TEXTS, b"ID", b"TYPE", b"USER", b"FLAGS", b"DB", b"CAPA")}
_LETTERS = {b"FLAGS": b"ASMPxbtRBTdcuUreIiEON", b"CAPA": b"r"}


def matching(ctx: Context, words: Sequence[bytes]) -> list[Client]:
    """The clients that pass every filter. Of a filter that is given twice, the last holds."""
    filters: dict[bytes, _Filter] = {}
    ids: dict[bytes, set[int]] = {b"ID": set(), b"NOT-ID": set()}
    options = Options(words)
    for option in options:
        if not _is_offered(ctx, option):
            raise Error(errors.SYNTAX)
        if option in ids and ctx.has(ConnectionQuirk.LIST_TAKES_FILTERS):
            while options.left and words[-options.left].removeprefix(b"-").isdigit():
                ids[option].add(_client_id(options.value()))
        else:
            filters[option] = _filter(ctx, option.removeprefix(b"NOT-"), options.value())
    return [
        client
        for client in ctx.engine.clients.values()
        if client.id in (ids[b"ID"] or [client.id])
        and client.id not in ids[b"NOT-ID"]
        and all(fits(client) != (option in _NEGATED) for option, fits in filters.items())
    ]


def _is_offered(ctx: Context, option: bytes) -> bool:
    if option == b"MAXAGE":
        return ctx.has(ConnectionQuirk.KILL_TAKES_MAXAGE)
    is_newer = option.removeprefix(b"NOT-") == option or option in _NEGATED
    return option in _OLDEST or (is_newer and ctx.has(ConnectionQuirk.MORE_CLIENT_FILTERS))


def _client_id(word: bytes) -> int:
    return integer(word, low=1, error="ERR client-id should be greater than 0")


def _filter(ctx: Context, option: bytes, word: bytes) -> _Filter:
    name = errors.text(option)
    match option:
        case b"ID":
            wanted = _client_id(word)
            return lambda client: client.id == wanted
        case b"TYPE":
            return _of_type(ctx, word)
        case b"USER":
            if word not in ctx.engine.acl.users:
                raise Error(f"ERR No such user '{errors.text(word)}'")
            return lambda client: client.user_name == word
        case b"SKIPME":
            skips = one_of(word, b"YES", b"NO") == b"YES"
            return lambda client: not (skips and client is ctx.client)
        case b"MAXAGE":
            age_ms = _milliseconds(name.lower(), word)
            return lambda client: ctx.now_ms - client.connected_ms >= age_ms
        case b"IDLE":
            idle_ms = _milliseconds(name.lower(), word)
            return lambda client: ctx.now_ms - client.last_command_ms >= idle_ms
        case b"DB":
            number = integer(word, error="ERR DB is not an integer or out of range")
            last = len(ctx.engine.databases) - 1
            if not 0 <= number <= last:
                raise Error(f"ERR DB number should be between 0 and {last}")
            return lambda client: client.database.number == number
        case b"FLAGS" | b"CAPA":
            if not set(word) <= set(_LETTERS[option]):
                where = f"found in the provided filter: {errors.text(word)}"
                raise Error(f"ERR Unknown {name.lower()} {where}")
            if option == b"CAPA":
                return lambda client: set(word) <= set(client.capabilities)
            return lambda client: set(word) <= set(flags_of(client).encode())
    if option not in _TEXTS:
        raise Error(errors.SYNTAX)
    return lambda client: bool(word) and _TEXTS[option](client) == word


def _milliseconds(name: str, seconds: bytes) -> int:
    if integer(seconds, error=f"ERR {name} is not an integer or out of range") < 1:
        raise Error(f"ERR {name} should be greater than 0")
    return int(seconds) * 1000


def _of_type(ctx: Context, name: bytes) -> _Filter:
    wanted = {b"slave": b"replica"}.get(name.lower(), name.lower())
    if wanted == b"primary" and ctx.has(ConnectionQuirk.PRIMARY_IS_A_CLIENT_TYPE):
        wanted = b"master"
    if wanted not in _TYPES:
        raise Error(f"ERR Unknown client type '{errors.text(name)}'")
    return lambda client: wanted == _type_name(client)


def _type_name(client: Client) -> bytes:
    if client.peer is not None:
        return client.peer.value
    return b"pubsub" if client.subscriptions else b"normal"
