"""Bugs of real servers. No profile has one.

A search takes one on only after it has seen the bug on its target and reported it, so that it can
go on past it and still tell any other wrong answer.
"""

from redquake_reference.engine.quirks import Quirk


class BugQuirk(Quirk):
    LSET_WRAPS_HUGE_INDEX = ""
    SORT_SEES_STALE_RANGE_ERROR = ""
    NEGATIVE_OFFSET_COUNTS_BACK = ""  # LIMIT -2 may start at the last two of a zset range
    # In a slot move, EXEC does not look whether its keys are still on the node.
    PUBLISH_HIDES_LATER_KEYS = ""
    PUBSUB_HIDES_ALL_KEYS = ""
    ATOMIC_MOVE_DROPS_DELETED_PENDING = ""
