import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

from redquake_worlds.resharding import KeyMoved
from redquake_worlds.resharding.moving import Mover


def test_a_key_that_is_not_utf_8_is_moved_and_told():
    call, reached = AsyncMock(side_effect=[[b"k\xff"], b"OK", []]), AsyncMock()
    console = SimpleNamespace(addresses={"b": ("127.0.0.1", 1)}, call=call)
    asyncio.run(Mover(console, None, reached).migrate_keys(0, "a", "b"))
    reached.assert_awaited_once_with(KeyMoved(r"k\xff", "a", "b"))
