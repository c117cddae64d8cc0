"""ACL: making users, and looking at them."""

import re
import secrets
from collections.abc import Sequence
from itertools import islice

from redquake_reference.engine import errors
from redquake_reference.engine.acl.categories import CATEGORIES, categories_of
from redquake_reference.engine.acl.control import LogEntry
from redquake_reference.engine.acl.selector import SPACE_OR_NULL, Reason, Selector
from redquake_reference.engine.acl.user import DEFAULT, User
from redquake_reference.engine.arguments import integer
from redquake_reference.engine.context import Context
from redquake_reference.engine.help import add_help
from redquake_reference.engine.quirks.acl import AclQuirk
from redquake_reference.engine.table import ADMIN, NO_KEYS, NO_SCRIPT, Group, find_command
from redquake_reference.wire import OK, Error, Fields, Loose, Members, Plain, Reply

command = Group("acl", NO_KEYS)

_MAX_PASSWORD_BITS = 4096
_COMMAND_RULES = re.compile(rb"[+-]@all( [+-][^ )]+)*")


@command("ACL SETUSER", -3, ADMIN, since="6.0.0")
def setuser(ctx: Context, name: bytes, *rules: bytes) -> Reply:
    if SPACE_OR_NULL.search(name):
        raise Error("ERR Usernames can't contain spaces or null characters")
    ctx.engine.acl.set_user(name, rules)
    return OK


@command("ACL DELUSER", -3, ADMIN, since="6.0.0")
def deluser(ctx: Context, *names: bytes) -> int:
    if DEFAULT in names:
        raise Error("ERR The 'default' user cannot be removed")
    return sum(map(ctx.engine.acl.delete_user, names))


@command("ACL WHOAMI", 2, NO_SCRIPT, since="6.0.0")
def whoami(ctx: Context) -> bytes:
    return ctx.client.user_name


@command("ACL USERS", 2, ADMIN, since="6.0.0")
def users(ctx: Context) -> Reply:
    """Here and in LIST, another server may have users of its own."""
    names = sorted(ctx.engine.acl.users)
    return Loose(names, lambda seen: isinstance(seen, list) and {*names} <= {*seen})


@command("ACL LIST", 2, ADMIN, since="6.0.0")
def list_(ctx: Context) -> Reply:
    lines = {name: _line(ctx, user) for name, user in sorted(ctx.engine.acl.users.items())}
    is_exact = ctx.has(AclQuirk.ACL_SHOWS_RULES_AS_GIVEN)

    def gist(line: bytes) -> bytes:
        if line.startswith(b"user default "):
            return DEFAULT
        return line if is_exact else _COMMAND_RULES.sub(b"", line)

    return Loose([*lines.values()], lambda seen: {*map(gist, lines.values())} <= {*map(gist, seen)})


def _flags(ctx: Context, user: User) -> list[bytes]:
    flags = [b"on" if user.is_on else b"off", *[b"nopass"] * user.takes_any_password]
    if user.payload_flag and not ctx.has(AclQuirk.ACL_HIDES_PAYLOAD_FLAGS):
        flags.append(user.payload_flag)
    return flags


def _line(ctx: Context, user: User) -> bytes:
    root, *others = (selector.describe() for selector in user.selectors)
    hashes, selectors = (b"#" + each for each in user.hashes), (b"(%b)" % each for each in others)
    return b" ".join([b"user", user.name, *_flags(ctx, user), *hashes, root, *selectors])


@command("ACL GETUSER", 3, ADMIN, since="6.0.0")
def getuser(ctx: Context, name: bytes) -> Reply:
    user = ctx.engine.acl.users.get(name)
    if user is None:
        return None
    root, *others = (_selector_fields(ctx, selector) for selector in user.selectors)
    login: dict[bytes, Reply] = {b"flags": Members(_flags(ctx, user)), b"passwords": [*user.hashes]}
    return Fields.of({**login, **root, b"selectors": [Fields.of(each) for each in others]})


def _selector_fields(ctx: Context, selector: Selector) -> dict[bytes, Reply]:
    rules = b" ".join(selector.commands)
    is_exact = ctx.has(AclQuirk.ACL_SHOWS_RULES_AS_GIVEN)
    return {
        b"commands": rules if is_exact else Loose(rules, lambda s: bool(_COMMAND_RULES.match(s))),
        b"keys": b" ".join(selector.key_rules),
        b"channels": b" ".join(selector.channel_rules),
    }


@command("ACL DRYRUN", -4, ADMIN, since="7.0.0")
def dryrun(ctx: Context, name: bytes, *arguments: bytes) -> Reply:
    user = ctx.engine.acl.users.get(name)
    if user is None:
        raise Error(f"ERR User '{errors.text(name)}' not found")
    entry = find_command(arguments, ctx.engine.commands)
    if entry is None:
        raise Error(f"ERR Command '{errors.text(arguments[0])}' not found")
    if not entry.takes(len(arguments)):
        raise errors.wrong_arity(entry.name)
    denial = ctx.engine.acl.denial(user, entry, arguments)
    if denial is None:
        return OK
    who = b"User " + name if ctx.has(AclQuirk.ACL_ERRORS_NAME_THE_USER) else b"This user"
    verb = b"run" if denial.reason is Reason.COMMAND else b"access"
    what = denial.reason.name.lower().encode()
    words = b"%b has no permissions to %b the '%b' %b" % (who, verb, denial.name, what)
    return Loose(words, lambda seen: what in seen)


@command("ACL CAT", -2, NO_SCRIPT, since="6.0.0")
def cat(ctx: Context, *words: bytes) -> Reply:
    """Another server has more commands or fewer, and its modules add categories."""
    word = _optional(ctx, words)
    if word is None:
        names = [name.encode() for name in CATEGORIES]
        return Loose(names, lambda seen: {*names} <= {*seen})
    category, release = errors.text(word.lower()), ctx.engine.profile.release
    if category not in CATEGORIES:
        raise Error(f"ERR Unknown category '{errors.text(word)}'")
    is_member = {
        errors.full_name(entry.name).encode(): category in categories_of(entry, release)
        for parent in ctx.engine.commands.values()
        for entry in (parent, *parent.subcommands.values())
    }

    def allows(seen: Plain) -> bool:
        return {is_member[name] for name in seen if name in is_member and b"." not in name} == {
            True
        }

    return Loose([name for name in is_member if is_member[name]], allows)


@command("ACL GENPASS", -2, NO_SCRIPT, since="6.0.0")
def genpass(ctx: Context, *words: bytes) -> Reply:
    word = _optional(ctx, words)
    bits = 256 if word is None else integer(word)
    if not 0 < bits <= _MAX_PASSWORD_BITS:
        raise Error(
            "ERR ACL GENPASS argument must be the number of bits for the output password, a "
            f"positive number up to {_MAX_PASSWORD_BITS}"
        )
    digits = (bits + 3) // 4
    password = secrets.token_hex(digits)[:digits].encode()  # the chooser can be predicted
    return Loose(password, lambda seen: bool(re.fullmatch(rb"[0-9a-f]{%d}" % digits, seen)))


@command("ACL LOG", -2, ADMIN, since="6.0.0")
def log(ctx: Context, *words: bytes) -> Reply:
    word, entries = _optional(ctx, words), ctx.engine.acl.log
    if word is not None and word.upper() == b"RESET":
        entries.clear()
        return OK
    count = 10 if word is None else max(0, integer(word))
    return [_log_fields(ctx, entry) for entry in islice(entries, count)]


def _log_fields(ctx: Context, entry: LogEntry) -> Reply:
    reason, context, name, user_name = entry.event
    fields: dict[bytes, Reply] = {
        b"count": entry.count,
        b"reason": reason.name.lower().encode(),
        b"context": context,
        b"object": Loose(name, lambda seen: seen.upper() == name)
        if reason is Reason.AUTH
        else name,
        b"username": user_name,
        b"age-seconds": Loose((ctx.now_ms - entry.updated_ms) / 1000, lambda s: float(s) >= 0),
        b"client-info": Loose(entry.client_info, lambda seen: seen.startswith(b"id=")),
    }
    if ctx.has(AclQuirk.ACL_LOG_HAS_IDS):
        numbers = {
            b"entry-id": entry.id,
            b"timestamp-created": entry.created_ms,
            b"timestamp-last-updated": entry.updated_ms,
        }
        fields |= {key: Loose(value, lambda seen: seen >= 0) for key, value in numbers.items()}
    return Fields.of(fields)


@command("ACL LOAD", 2, ADMIN, since="6.0.0")
@command("ACL SAVE", 2, ADMIN, since="6.0.0")
def use_file(ctx: Context) -> Reply:
    raise Error("ERR This Redis instance is not configured to use an ACL file.")


def _optional(ctx: Context, words: Sequence[bytes]) -> bytes | None:
    if len(words) > 1:
        raise errors.wrong_subcommand_arity(ctx.arguments)
    return words[0] if words else None


add_help(command, "ACL", since="6.0.0")
