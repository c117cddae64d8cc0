from hashlib import sha1

from redquake_core.host import Host


def new_id(host: Host) -> bytes:
    """Forty hex digits. The time is mixed in, in case a restarted host draws the same again."""
    return sha1(b"%d %b" % (host.wall_clock_ms(), host.random.randbytes(20))).hexdigest().encode()
