"""Differences of version in scripts."""

from redquake_reference.engine.quirks import Quirk


class ScriptQuirk(Quirk):
    SCRIPTS_HAVE_SERVER_GLOBAL = "valkey 7.2"  # `server` is another name for `redis`
    SCRIPTS_CALL_BLOCKING_COMMANDS = "7.2"  # BLPOP and the like answer at once, as in MULTI
    SCRIPTS_PASS_SHORTEST_NUMBERS = "7.2"  # redis.call turns 0.1 into "0.1", not 17 digits
    SCRIPTS_HAVE_A_CLOCK = "redis 7.4, valkey 8.0"  # os.clock
    ERROR_NAMES_THE_LOG_LEVEL = "redis 7.4, valkey 8.0"  # in place of the "debug level"
    ACL_CHECK_COUNTS_ARGUMENTS = "redis 8.0"  # redis.acl_check_cmd fails for a wrong number
    SHEBANG_NAMES_ANY_ENGINE = "valkey 9.0"  # in any case, as that of a library does
