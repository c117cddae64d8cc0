"""The isolation levels, and which of them each anomaly breaks."""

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
