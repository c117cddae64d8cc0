"""Users are the proxy's own. Its shards know nothing of them, so every check is made here."""

from collections.abc import Sequence

from redquake_reference.engine import Client, Command
from redquake_reference.engine.acl.control import AccessControl
from redquake_reference.engine.option_keys import option_values
from redquake_reference.proxy.errors import unsupported
from redquake_reference.wire import Error


def refusal(
    acl: AccessControl, client: Client, command: Command, words: Sequence[bytes]
) -> Error | None:
    if not client.is_limited:
        return None
    denied = acl.refusal(client, command, words)
    is_sort_queued = client.transaction is not None and command.name.startswith("SORT")
    if denied or is_sort_queued:  # Redis looks at the patterns of SORT only as it runs
        return denied
    return _refusal_of_hidden_keys(acl, client, command, words)


def refusal_in_exec(
    acl: AccessControl, client: Client, command: Command, words: Sequence[bytes]
) -> Error | None:
    if not client.is_limited:
        return None
    denied = acl.refusal_in_exec(client, command, words)
    return denied or _refusal_of_hidden_keys(acl, client, command, words)


def _refusal_of_hidden_keys(
    acl: AccessControl, client: Client, command: Command, words: Sequence[bytes]
) -> Error | None:
    """Scripts and SORT reach keys that only the shard would see."""
    if command.name.startswith(("EVAL", "FCALL")):
        return unsupported("scripts and functions for a user that ACL rules limit")
    if not command.name.startswith("SORT"):
        return None
    try:
        for at in option_values(words, 2, (b"BY", b"GET", b"STORE")):
            option = words[at - 1].upper().decode()
            if option == "GET" or (option == "BY" and b"*" in words[at]):
                acl.check_pattern(client, command, words, option)
    except Error as error:
        return error
    return None
