"""Reads `[options] FIELDS numfields field...`. Each server has its own rules and errors for it."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, integer
from redquake_reference.engine.context import Context
from redquake_reference.engine.deadlines import (
    CONDITIONS,
    EXPIRE_UNITS,
    UNITS,
    invalid_time,
    parse_conditions,
    parse_deadline_ms,
)
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.quirks.hashes import HashQuirk
from redquake_reference.wire import Error

_MAX_INT = 2**31 - 1
_LAST_46_BIT_MS = 2**46 - 1
_FIELD_CONDITIONS = (b"FNX", b"FXX")

_MISPLACED = "ERR Mandatory argument FIELDS is missing or not at the right position"
_NO_COUNT = "ERR Parameter `numFields` should be greater than 0"
_REPEATED = "ERR FIELDS keyword specified multiple times"
_MISSING = "ERR missing FIELDS argument"
_TOO_FEW = "ERR wrong number of arguments"
_MISCOUNTED = "ERR numfields should be greater than 0 and match the provided number of fields"


@dataclass
class Request:
    words: Sequence[bytes] = ()  # the fields; for HSETEX, each with its value
    flags: set[bytes] = field(default_factory=set)
    deadline_ms: int | None = None


def parse_fields(ctx: Context, key: bytes, words: Sequence[bytes]) -> Sequence[bytes]:
    """For a command with no options: the HTTL family, HPERSIST and HGETDEL."""
    if not ctx.has(HashQuirk.WORDS_COME_BEFORE_TYPE):
        ctx.read(key, Hash)
        return _at_fixed_place(words, "ERR Number of fields must be a positive integer")
    if words[0].upper() != b"FIELDS":
        raise Error(errors.SYNTAX)
    if integer(words[1]) != len(words) - 2:
        raise Error(_MISCOUNTED if ctx.command.name in ("HPERSIST", "HGETDEL") else errors.SYNTAX)
    return words[2:]


def parse_expire(ctx: Context, key: bytes, amount: bytes, words: Sequence[bytes]) -> Request:
    """For the HEXPIRE family."""
    unit = EXPIRE_UNITS[ctx.command.name[1:]]
    if ctx.has(HashQuirk.WORDS_COME_BEFORE_TYPE):
        at = _find_fields(words)
        conditions = parse_conditions(words[:at])
        return Request(_counted(words[at:], 1), conditions, _deadline_ms(ctx, unit, amount))
    ctx.read(key, Hash)
    request = Request(deadline_ms=_deadline_ms(ctx, unit, amount))
    if ctx.has(HashQuirk.OPTIONS_MAY_FOLLOW_FIELDS):
        _read_conditions_and_fields(request, Options(words))
    else:
        request.flags = {words[0].upper()} & CONDITIONS
        request.words = _at_fixed_place(words[len(request.flags) :], _NO_COUNT)
    return request


def parse_with_lifetime(ctx: Context, key: bytes, words: Sequence[bytes]) -> Request:
    """For HGETEX and HSETEX."""
    sets = ctx.command.name == "HSETEX"
    if ctx.has(HashQuirk.WORDS_COME_BEFORE_TYPE):
        return _options_then_fields(ctx, key, words, sets=sets)
    if not sets:
        ctx.read(key, Hash)
    return _options_and_fields(ctx, Options(words), sets=sets)


def _deadline_ms(ctx: Context, unit: bytes, amount: bytes) -> int:
    is_narrow = ctx.has(HashQuirk.DEADLINES_HAVE_46_BITS) and not ctx.engine.is_replaying
    if integer(amount) < 0:
        raise Error("ERR invalid expire time, must be >= 0") if is_narrow else invalid_time(ctx)
    deadline_ms = parse_deadline_ms(ctx, unit, amount, positive=False)
    if is_narrow and deadline_ms > _LAST_46_BIT_MS:
        raise invalid_time(ctx)
    return deadline_ms


def _at_fixed_place(words: Sequence[bytes], bad_count: str) -> Sequence[bytes]:
    if words[0].upper() != b"FIELDS":
        raise Error(_MISPLACED)
    if integer(words[1], low=1, error=bad_count) != len(words) - 2:
        raise Error("ERR The `numfields` parameter must match the number of arguments")
    return words[2:]


def _read_conditions_and_fields(request: Request, options: Options) -> None:
    for option in options:
        if option in CONDITIONS:
            request.flags.add(option)
        elif option != b"FIELDS":
            raise Error(f"ERR unknown argument: {errors.text(options.last)}")
        elif request.words:
            raise Error(_REPEATED)
        elif options.left < 2:
            raise Error("ERR FIELDS requires at least numfields and one field argument")
        else:
            request.words = _take(options, integer(options.value(), 1, _MAX_INT, _NO_COUNT))
    if not request.words:
        raise Error(_MISSING)
    if len(request.flags) > 1:
        raise Error("ERR Multiple condition flags specified")


def _options_and_fields(ctx: Context, options: Options, *, sets: bool) -> Request:
    request, bare_lifetime = Request(), b"KEEPTTL" if sets else b"PERSIST"
    for option in options:
        if option == b"FIELDS":
            if request.words:
                raise Error(_REPEATED)
            if not options.left:
                raise errors.wrong_arity(ctx.command.name)
            count = integer(options.value(), 1, _MAX_INT, "ERR invalid number of fields")
            request.words = _take(options, count * (1 + sets))
            if options.left and not ctx.has(HashQuirk.OPTIONS_MAY_FOLLOW_FIELDS):
                raise errors.wrong_arity(ctx.command.name)
        elif option in (*UNITS, bare_lifetime):
            if request.deadline_ms is not None or bare_lifetime in request.flags:
                lifetimes = f"EX, PX, EXAT, PXAT or {bare_lifetime.decode()}"
                raise Error(f"ERR Only one of {lifetimes} arguments can be specified")
            if option == bare_lifetime:
                request.flags.add(option)
            elif not options.left:
                raise Error("ERR missing expire time")
            else:
                request.deadline_ms = _deadline_ms(ctx, option, options.value())
        elif option in _FIELD_CONDITIONS and sets:
            if not request.flags.isdisjoint(_FIELD_CONDITIONS):
                raise Error("ERR Only one of FXX or FNX arguments can be specified")
            request.flags.add(option)
        elif option in (*_FIELD_CONDITIONS, b"KEEPTTL", b"PERSIST"):
            raise Error("ERR unknown argument")
        else:
            raise Error(f"ERR unknown argument: {errors.text(options.last)}")
    if not request.words:
        raise Error(_MISSING)
    return request


def _take(options: Options, count: int) -> list[bytes]:
    if count > options.left:
        raise Error(_TOO_FEW)
    return [options.value() for _ in range(count)]


def _find_fields(words: Sequence[bytes]) -> int:
    for at, word in enumerate(words[:-1]):
        if word.upper() == b"FIELDS":
            return at
    raise Error(_MISCOUNTED)


def _counted(words: Sequence[bytes], width: int) -> Sequence[bytes]:
    if not 0 < integer(words[1]) * width == len(words) - 2:
        raise Error(_MISCOUNTED)
    return words[2:]


def _options_then_fields(
    ctx: Context, key: bytes, words: Sequence[bytes], *, sets: bool
) -> Request:
    known: Container[bytes] = (b"KEEPTTL", *_FIELD_CONDITIONS) if sets else (b"PERSIST",)
    key_conditions = (b"NX", b"XX") if sets and ctx.has(HashQuirk.HSETEX_TAKES_NX_AND_XX) else ()
    at = _find_fields(words)
    flags, unit, amount = set(), b"", b""
    options = Options(words[:at])
    for option in options:
        if option in UNITS:
            unit, amount = option, options.value()
        elif option not in known and option not in key_conditions:
            raise Error(errors.SYNTAX)
        flags.add(option)
    rivals = ((*UNITS, b"KEEPTTL", b"PERSIST"), _FIELD_CONDITIONS, key_conditions)
    if any(len(flags.intersection(each)) > 1 for each in rivals):
        raise Error(errors.SYNTAX)
    request = Request(_counted(words[at:], 1 + sets), flags)
    is_ruled_out = (b"XX" if ctx.read(key, Hash) is None else b"NX") in flags
    if unit and not is_ruled_out:
        request.deadline_ms = _deadline_ms(ctx, unit, amount)
    return request
