"""Lua 5.1 for scripts. The `.lua` files here are all that a script can see."""

from redquake_reference.engine.lua.sandbox import Services, sandbox

__all__ = ["Services", "sandbox"]
