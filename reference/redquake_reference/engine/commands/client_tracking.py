"""CLIENT: the subcommands of client-side caching."""

from collections.abc import Sequence

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, integer, one_of
from redquake_reference.engine.context import Context
from redquake_reference.engine.table import NO_KEYS, NO_SCRIPT, Group
from redquake_reference.engine.tracking import BCAST, NOLOOP, OPTIN, OPTOUT, Tracker, Tracking
from redquake_reference.wire import OK, Error, Map, Members, Reply

command = Group("connection", NO_KEYS)

_MAX_PREFIXES = 1000
_TURN_OFF_FIRST = (
    "before disabling tracking for this client, and then re-enabling it with a different mode."
)


@command("CLIENT TRACKING", -3, NO_SCRIPT, since="6.0.0")
def tracking_(ctx: Context, switch: bytes, *words: bytes) -> Reply:
    client, engine = ctx.client, ctx.engine
    wanted = _parse_options(ctx, words)
    if one_of(switch, b"ON", b"OFF") == b"OFF":
        engine.stop_tracking(client)
        return OK
    _check_modes(wanted, client.tracking)
    engine.tracker = engine.tracker or Tracker(engine)
    if BCAST in wanted.modes:
        earlier = client.tracking.prefixes if client.tracking else []
        _check_prefixes(wanted.prefixes, earlier)
        wanted.prefixes = sorted({*earlier, *(wanted.prefixes or [b""])})
        engine.tracker.broadcast_to[client] = wanted.prefixes
    client.tracking = wanted
    return OK


def _parse_options(ctx: Context, words: Sequence[bytes]) -> Tracking:
    wanted = Tracking()
    options = Options(words)
    for option in options:
        if option == b"REDIRECT" and options.left:
            if wanted.redirect_id:
                raise Error("ERR A client can only redirect to a single other client")
            wanted.redirect_id = integer(options.value())
            if wanted.redirect_id not in ctx.engine.clients:
                raise Error("ERR The client ID you want redirect to does not exist")
        elif option == b"PREFIX":
            wanted.prefixes.append(options.value())
        else:
            wanted.modes.add(one_of(option, BCAST, OPTIN, OPTOUT, NOLOOP))
    return wanted


def _check_modes(wanted: Tracking, current: Tracking | None) -> None:
    modes = wanted.modes
    if wanted.prefixes and BCAST not in modes:
        raise Error("ERR PREFIX option requires BCAST mode to be enabled")
    if current and (BCAST in current.modes) != (BCAST in modes):
        raise Error(f"ERR You can't switch BCAST mode on/off {_TURN_OFF_FIRST}")
    if BCAST in modes and modes & {OPTIN, OPTOUT}:
        raise Error("ERR OPTIN and OPTOUT are not compatible with BCAST")
    if modes >= {OPTIN, OPTOUT}:
        raise Error("ERR You can't specify both OPTIN mode and OPTOUT mode")
    if current and modes | current.modes >= {OPTIN, OPTOUT}:
        raise Error(f"ERR You can't switch OPTIN/OPTOUT mode {_TURN_OFF_FIRST}")


def _check_prefixes(new: Sequence[bytes], earlier: Sequence[bytes]) -> None:
    if len(new) + len(earlier) > _MAX_PREFIXES:
        raise Error(f"ERR a client may track {_MAX_PREFIXES} prefixes at most")
    for index, prefix in enumerate(new):
        for origin, others in (("an existing", earlier), ("another provided", new[index + 1 :])):
            for other in others:
                if prefix.startswith(other) or other.startswith(prefix):
                    raise Error(
                        f"ERR Prefix '{errors.text(prefix)}' overlaps with {origin} prefix "
                        f"'{errors.text(other)}'. Prefixes for a single client must not overlap."
                    )


@command("CLIENT CACHING", 3, NO_SCRIPT, since="6.0.0")
def caching(ctx: Context, word: bytes) -> Reply:
    tracking = ctx.client.tracking
    if tracking is None:
        raise Error(
            "ERR CLIENT CACHING can be called only when the client is in tracking mode with "
            "OPTIN or OPTOUT mode enabled"
        )
    answer = one_of(word, b"YES", b"NO")
    mode = OPTIN if answer == b"YES" else OPTOUT
    if mode not in tracking.modes:
        raise Error(
            f"ERR CLIENT CACHING {answer.decode()} is only valid when tracking is enabled in "
            f"{mode.decode()} mode."
        )
    tracking.excepts_next = True
    return OK


@command("CLIENT GETREDIR", 2, NO_SCRIPT, since="6.0.0")
def getredir(ctx: Context) -> int:
    return ctx.client.tracking.redirect_id if ctx.client.tracking else -1


@command("CLIENT TRACKINGINFO", 2, NO_SCRIPT, since="6.2.0")
def trackinginfo(ctx: Context) -> Reply:
    tracking = ctx.client.tracking or Tracking()
    modes = tracking.modes
    flags = {
        b"on" if ctx.client.tracking else b"off": True,
        b"bcast": BCAST in modes,
        b"optin": OPTIN in modes,
        b"caching-yes": OPTIN in modes and tracking.excepts_next,
        b"optout": OPTOUT in modes,
        b"caching-no": OPTOUT in modes and tracking.excepts_next,
        b"noloop": NOLOOP in modes,
        b"broken_redirect": tracking.redirect_broken,
    }
    present = Members(flag for flag, is_set in flags.items() if is_set)
    return Map.of({b"flags": present, b"redirect": getredir(ctx), b"prefixes": tracking.prefixes})
