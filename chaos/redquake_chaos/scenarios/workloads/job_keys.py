"""Finds the keys that still hold a job, in whatever form its framework stores it.

A job is known by what its producer sent: the ids that were made for it, or else its payload.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

from redquake_chaos.actors.client import CommandError, Session, Word
from redquake_chaos.actors.env import Env
from redquake_reference.wire import Reply, RequestParser
from redquake_worlds.systems.sharded import CLUSTER

_ID = re.compile(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{24,}|[0-9A-Z]{26}")
_DISTINCT_BYTES = 16  # a shorter mark may lie inside something else by chance
_READS: dict[bytes, tuple[Word, ...]] = {
    b"string": ("GET",),
    b"list": ("LRANGE", 0, -1),
    b"set": ("SMEMBERS",),
    b"zset": ("ZRANGE", 0, -1),
    b"hash": ("HGETALL",),
    b"stream": ("XRANGE", "-", "+"),
}

Command = list[bytes]


def commands_in(data: Iterable[bytes]) -> list[Command]:
    parser = RequestParser()
    parser.feed(b"".join(data))
    return list(parser.commands)


def marks_of(job: str, commands: Sequence[Command], others: Sequence[Command]) -> set[bytes]:
    """`commands` enqueued the job, and `others` other jobs."""
    shared = {word for command in others for word in command}
    shared |= {found for word in shared for found in _ID.findall(word)}
    words = [word for command in commands for word in _data_of(command) if word not in shared]
    payload = max(words, key=len, default=b"")
    for some in ([payload], words):
        if ids := {found for word in some for found in _ID.findall(word)} - shared:
            return ids | {payload}
    number = re.compile(rb"(?<!\d)%s(?!\d)" % job.encode())
    return {max(filter(number.search, words), key=len, default=payload)} - {b""}


def _data_of(command: Command) -> Command:
    name = command[0].upper()
    if name in (b"EVAL", b"EVALSHA", b"FCALL"):
        return command[3:]
    return [] if name in (b"CLIENT", b"HELLO", b"SCRIPT", b"FUNCTION", b"SELECT") else command[1:]


async def read_keys(env: Env, commands: Sequence[Command]) -> dict[str, list[bytes]] | None:
    """Each key with all its words, in the databases that `commands` select. None if unreadable."""
    databases = {each[1] for each in commands if each[0].upper() == b"SELECT" and each[1:]}
    nodes = env.system.running(CLUSTER) or env.system.running("server")
    contents: dict[str, list[bytes]] = {}
    try:
        for node in nodes:
            session = await env.connection(node).session()
            with closing(session.transport):
                if env.system.running(CLUSTER):
                    await session.call("READONLY")
                contents |= await _read_database(session)
                for database in sorted(databases):
                    await session.call("SELECT", database)
                    contents |= await _read_database(session)
    except CommandError:
        return None
    return contents if nodes else None


async def _read_database(session: Session) -> dict[str, list[bytes]]:
    contents = {}
    for key in sorted(_words(await session.call("KEYS", "*"))):
        if read := _READS.get(b"".join(_words(await session.call("TYPE", key)))):
            words = _words(await session.call(read[0], key, *read[1:]))
            contents[key.decode(errors="replace")] = list(words)
    return contents


def _words(reply: Reply) -> Iterator[bytes]:
    if isinstance(reply, list):
        for each in reply:
            yield from _words(each)
    elif isinstance(reply, bytes | str):
        yield reply if isinstance(reply, bytes) else reply.encode()


def holders(marks: set[bytes], contents: dict[str, list[bytes]]) -> list[str]:
    long = [mark for mark in marks if len(mark) >= _DISTINCT_BYTES]
    return [
        key
        for key, words in contents.items()
        if not marks.isdisjoint(words)
        or any(mark in word for mark in long for word in (key.encode(), *words))
    ]
