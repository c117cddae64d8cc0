"""Stands in for uvloop, whose loop is native, with asyncio's own."""

import asyncio

__version__ = "0.21.0"

Loop = asyncio.SelectorEventLoop
new_event_loop = asyncio.SelectorEventLoop
run = asyncio.run


def install() -> None:
    """asyncio's own loop is the default already."""


def __getattr__(name: str) -> object:
    if name != "EventLoopPolicy":
        raise AttributeError(name)
    return asyncio.DefaultEventLoopPolicy
