"""Makes ready a real server as the oracle of a target."""

from dataclasses import replace

from redquake_conformance.target.target import Target, ask_at
from redquake_core.errors import UsageError
from redquake_worlds.external.naming import new_prefix


def check_apart(target: Target, oracle: Target) -> None:
    """Call this before the target is flushed. A proxy hides the address, so we look for a key."""
    key, database = new_prefix() + b"k", oracle.address.database
    oracle.note([key], [database])
    try:
        oracle.ask(b"SET", key, b"a")
        if target.cluster is None and database in target.databases:
            seen = ask_at(replace(target.address, database=database), b"GET", key)
        else:
            seen = target.ask(b"GET", key)
    finally:
        oracle.delete([key], [database])
    target.shares_data_with_oracle = seen == b"a" or _is_one_process(target, oracle)
    if target.shares_data_with_oracle and target.disposable:
        raise UsageError(
            f"{target.name} and {oracle.name} lead to the same server, so a disposable target "
            "would erase the oracle; give another oracle, or a target that is not disposable"
        )


def _is_one_process(target: Target, oracle: Target) -> bool:
    infos = (server.ask(b"INFO") for server in (target, oracle))
    one, other = (
        [line for line in info.split() if line.startswith((b"run_id:", b"process_id:"))]
        if isinstance(info, bytes)
        else []
        for info in infos
    )
    return target.address.endpoint == oracle.address.endpoint or (len(one) == 2 and one == other)


def attach_oracle(target: Target, oracle: Target) -> None:
    """Both are then held against one profile, and neither gets what the other must not."""
    oracle.identity = replace(oracle.identity, is_lenient=False, uncertain=frozenset())
    target.oracle = oracle
    target.oracle_name = f"oracle ({oracle.identity.server or oracle.name})"
    for name, reason in oracle.left_out.items():
        if name not in ("CLUSTER", "MIGRATE"):
            why = reason.replace("--disposable", "an oracle that we start")
            target.left_out.setdefault(name, why)
    oracle.left_out |= target.left_out
