"""A client, as CLIENT LIST and ACL LOG show it."""

from redquake_reference.engine import errors
from redquake_reference.engine.client import Client, Peer
from redquake_reference.engine.profiles import Profile
from redquake_reference.engine.pubsub import Kind


def flags_of(client: Client) -> str:
    flags = {
        "S": client.peer is Peer.REPLICA,
        "M": client.peer is Peer.PRIMARY,
        "P": client.subscriptions,
        "x": client.transaction,
        "b": client.wait,
        "t": client.tracking,
        "d": client.watch_broken,
        "e": client.no_evict,
        "T": client.no_touch,
    }
    return "".join(letter for letter, present in flags.items() if present) or "N"


def describe_client(client: Client, now_ms: int, profile: Profile) -> str:
    transaction, tracking = client.transaction, client.tracking
    fields = {
        "id": client.id,
        "addr": client.address,
        "laddr": client.local_address,
        "name": client.name.decode("latin-1"),
        "age": (now_ms - client.connected_ms) // 1000,
        "idle": (now_ms - client.last_command_ms) // 1000,
        "flags": flags_of(client),
        "db": client.database.number,
        **{f"{kind.value.decode()}sub": len(client.subscriptions.get(kind, ())) for kind in Kind},
        "multi": len(transaction.queued) if transaction else -1,
        "multi-mem": transaction.queued_bytes if transaction else 0,
        "cmd": errors.full_name(client.last_command.name) if client.last_command else "NULL",
        "user": client.user_name.decode("latin-1"),
        "redir": tracking.redirect_id if tracking else -1,
        "resp": client.protocol,
    }
    if profile.is_among("7.2"):
        for name in (b"LIB-NAME", b"LIB-VER"):
            fields[name.decode().lower()] = client.library.get(name, b"").decode()
    return " ".join(f"{name}={value}" for name, value in fields.items())
