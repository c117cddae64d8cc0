"""Error texts that several commands share."""

from collections.abc import Sequence

from redquake_reference.wire import Error

SYNTAX = "ERR syntax error"
WRONG_TYPE = "WRONGTYPE Operation against a key holding the wrong kind of value"
NOT_AN_INTEGER = "ERR value is not an integer or out of range"
NOT_A_FLOAT = "ERR value is not a valid float"
NOT_POSITIVE = "ERR value is out of range, must be positive"
OVERFLOW = "ERR increment or decrement would overflow"
OUT_OF_MEMORY = "OOM command not allowed when used memory > 'maxmemory'."
NO_FOLDER = "this server has no data folder: start it with --dir"
NO_SUCH_KEY = "ERR no such key"


class Unspecified(Error):
    """We refuse this input. What Redis does with it is an accident of its version or processor."""


def text(word: bytes) -> str:
    """A client's word, fit to stand in an error."""
    return word[:128].decode("latin-1")


def full_name(name: str) -> str:
    """A command's name as Redis prints it: `object|encoding`."""
    return name.lower().replace(" ", "|")


def wrong_arity(name: str) -> Error:
    return Error(f"ERR wrong number of arguments for '{full_name(name)}' command")


def wrong_subcommand_arity(arguments: Sequence[bytes]) -> Error:
    return Error(
        f"ERR unknown subcommand or wrong number of arguments for '{text(arguments[1])}'. "
        f"Try {text(arguments[0].upper())} HELP."
    )
