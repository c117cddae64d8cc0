"""Differences of version in access control."""

from redquake_reference.engine.quirks import Quirk


class AclQuirk(Quirk):
    ACL_ERRORS_NAME_THE_USER = "7.2"
    ACL_SHOWS_RULES_AS_GIVEN = "7.2"  # before, it worked out rules that have the same effect
    ACL_LOG_HAS_IDS = "7.2"  # and timestamps
    ACL_HIDES_PAYLOAD_FLAGS = "valkey 9.1"  # sanitize-payload is taken, and ignored
