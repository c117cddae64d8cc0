"""Registers whose values expire, though only long after a story has ended.

Sound on any one server. Where keys move, each must arrive with its value and its expiry, and
leave nothing behind that could come back after a delete.
"""

from redquake_chaos.actors.client import Connection
from redquake_checkers.keyspace import LIFETIME_S
from redquake_reference.wire import Reply


async def write(connection: Connection, key: str, value: int) -> Reply:
    return await connection.call("SET", key, value, "EX", LIFETIME_S)


async def read(connection: Connection, key: str) -> Reply:
    return await connection.call("GET", key)


async def delete(connection: Connection, key: str) -> Reply:
    return await connection.call("DEL", key)


async def time_to_live(connection: Connection, key: str) -> Reply:
    return await connection.call("TTL", key)
