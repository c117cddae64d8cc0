from collections.abc import Sequence

from redquake_chaos.actors.client import Session, Word
from redquake_reference.wire import Reply


async def in_multi_exec(session: Session, commands: Sequence[Sequence[Word]]) -> list[Reply] | None:
    """Sound on one server: EXEC runs them all, with no other client's command between."""
    return await session.transaction(*commands)


async def in_a_pipeline(session: Session, commands: Sequence[Sequence[Word]]) -> list[Reply] | None:
    """Broken: it looks whole while it arrives in one read, but the network may split it."""
    return await session.pipeline(*commands)
