"""Lua 5.1 for scripts. The `.lua` files here are all that a script can see.

Scripts reach no file, process or Python object, and load no bytecode. `math.random` follows the
host's seed, so that simulations replay; after `math.randomseed` it gives Redis's numbers.
"""

from redquake_reference.engine.lua.sandbox import Services, sandbox

__all__ = ["Services", "sandbox"]
