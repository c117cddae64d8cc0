"""Differences of version in keyspace notifications and client tracking."""

from redquake_reference.engine.quirks import Quirk


class EventQuirk(Quirk):
    OVERWRITING_HAS_EVENTS = "redis 8.2"  # the classes o and c
    PAST_DEADLINE_IS_AN_EXPIRY = "valkey 9.0"  # `expired` and `hexpired`, not `del` and `hdel`
    FIELDS_EXPIRE_IN_CLASS_X = "valkey 9.0"  # when their time is up; else `hexpired` is of class h
    MSETEX_EXPIRES_FIRST = "redis 8.4"  # `expire` comes before `set`
    HGETEX_REPORTS_MISS = "valkey 9.0"
    SCRIPTS_TRACK_WHAT_THEY_READ = "7.2"  # and not the keys that they declare
