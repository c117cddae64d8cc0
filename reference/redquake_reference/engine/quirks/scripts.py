"""Differences of version in scripts."""

from redquake_reference.engine.quirks import Quirk


class ScriptQuirk(Quirk):
    SCRIPTS_HAVE_SERVER_GLOBAL = "valkey 7.2"  # `server` is another name for `redis`
    SCRIPTS_CALL_BLOCKING_COMMANDS = "7.2"  # BLPOP and the like answer at once, as in MULTI
    SCRIPTS_PASS_SHORTEST_NUMBERS = "7.2"  # redis.call turns 0.1 into "0.1", not 17 digits
