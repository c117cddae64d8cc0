"""Differences of version in connections, transactions, subscriptions and waiting."""

from redquake_reference.engine.quirks import Quirk


class ConnectionQuirk(Quirk):
    # Without one of any kind, the NOSUB error.
    UNSUBSCRIBE_NEEDS_SUBSCRIPTION = "valkey 8.0 to 8.0.2"
    MISPLACED_MULTI_ABORTS = "valkey 8.0"  # MULTI or WATCH inside MULTI makes EXEC fail
    EXTRA_WORDS_VOID_MODE = "valkey 9.1"  # CLIENT PAUSE and UNBLOCK then act as if given none
    HELLO_CHECKS_ALL_FIRST = "7.2"  # no option is applied before all are read
    WAIT_IGNORES_READS = "7.2"  # only a command that sent the replicas something moves its offset
    WAKING_RERUNS_COMMAND = "7.2"  # a woken client looks at all its keys, not just the ready one
    KILL_TAKES_MAXAGE = "redis 7.4, valkey 8.0"
    PRIMARY_IS_A_CLIENT_TYPE = "valkey 8.0"
    LIST_TAKES_FILTERS = "valkey 8.1"  # those of CLIENT KILL, whose ID then takes several
    MORE_CLIENT_FILTERS = "valkey 9.0"  # NAME, IDLE, FLAGS and so on, and those with NOT-
