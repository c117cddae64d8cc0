"""The isolation levels, and which of them each anomaly breaks.

Repeatable read and serializable differ only over predicates, which these histories lack.
"""

LEVELS = (
    "read-uncommitted",
    "read-committed",
    "snapshot-isolation",
    "repeatable-read",
    "serializable",
    "strong-session-serializable",
    "strict-serializable",
)
DEFAULT_LEVEL = "strict-serializable"

# Over reads and writes of single items, each level forbids all that those before it forbid.
# So an anomaly is known by the first level that it breaks.
READ_UNCOMMITTED, READ_COMMITTED, SNAPSHOT, REPEATABLE_READ, _, SESSION, STRICT = range(len(LEVELS))

# Elle's other names for the same levels.
ALIASES = {
    "strong-serializable": "strict-serializable",
    "PL-SS": "strict-serializable",
    "PL-3": "serializable",
    "conflict-serializable": "serializable",
    "PL-2.99": "repeatable-read",
    "PL-SI": "snapshot-isolation",
    "PL-2": "read-committed",
    "PL-1": "read-uncommitted",
}
