"""Error texts that several commands share."""

from redquake_reference.wire import Error

SYNTAX = "ERR syntax error"
WRONG_TYPE = "WRONGTYPE Operation against a key holding the wrong kind of value"
NOT_AN_INTEGER = "ERR value is not an integer or out of range"
NOT_A_FLOAT = "ERR value is not a valid float"
NOT_POSITIVE = "ERR value is out of range, must be positive"
OVERFLOW = "ERR increment or decrement would overflow"
OUT_OF_MEMORY = "OOM command not allowed when used memory > 'maxmemory'."
NO_SUCH_KEY = "ERR no such key"


def text(word: bytes) -> str:
    """A client's word, fit to stand in an error."""
    return word[:128].decode("latin-1")


def wrong_arity(name: str) -> Error:
    return Error(f"ERR wrong number of arguments for '{name.lower().replace(' ', '|')}' command")
