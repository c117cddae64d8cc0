"""Libraries of functions, whose bodies are those of the scripts."""

from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.pools.registry import menu, pool
from redquake_conformance.generate.pools.scripts import SCRIPTS, keys_and_arguments
from redquake_conformance.target.safety import (
    CALLING_FUNCTIONS,
    CALLING_SCRIPTS,
    SELECTING_FUNCTION,
    SELECTING_SCRIPT,
    SETS_A_GLOBAL,
)
from redquake_conformance.target.server_state import LIBRARIES

NAMES = menu("first second third")
_BODIES = [script for script in SCRIPTS if script != SETS_A_GLOBAL and script[:2] != b"#!"]
_WRITING_BODIES = [body for body in _BODIES if b"'SET', KEYS" in body]
_FLAGS = (b"", b"'no-writes'", b"'no-writes'", b"'allow-oom', 'allow-stale'", b"'no-cluster'")
_FAULTY_SHEBANGS = (b"", b"#!lua", b"#!nothing name=%b", b"#!lua name=%b x=1", b"#!lua name=%b-")
_FAULTY_LINES = (
    b"redis.call('PING')",
    b"redis.register_function('a-b', function() end)",
    b"redis.register_function('fourth')",
    b"redis.register_function{function_name='fourth', callback=function() end, flags={'x'}}",
    b"redis.register_function{function_name='fourth', callback=function() end, x=1}",
    b"error('boom')",
)


def _registration(name: bytes, body: bytes, fields: bytes | None = None) -> bytes:
    callback = b"function(KEYS, ARGV) %b end" % body
    if fields is None:
        return b"redis.register_function('%b', %b)" % (name, callback)
    return b"redis.register_function{function_name='%b', callback=%b, %b}" % (
        name,
        callback,
        fields,
    )


def library_of(function: bytes, body: bytes) -> bytes:
    return b"#!lua name=%b\n%b" % (LIBRARIES[0], _registration(function, body))


# Its functions do what the calling and selecting scripts do. The third may not write.
CALLING_LIBRARY = b"\n".join(
    [
        b"#!lua name=" + LIBRARIES[-1],
        *map(_registration, CALLING_FUNCTIONS, CALLING_SCRIPTS),
        _registration(CALLING_FUNCTIONS[-1], CALLING_SCRIPTS[0], b"flags={'no-writes'}"),
        _registration(SELECTING_FUNCTION, SELECTING_SCRIPT),
    ]
)


@pool
def library_name(draw: Draw) -> bytes:
    return draw.mix(LIBRARIES[:2], [LIBRARIES[0].upper()])


@pool
def library_pattern(draw: Draw) -> bytes:
    return draw.pick((*LIBRARIES[:2], b"*", b"*_A", b"redquake_[b-z]*", b"nothing"))


@pool
def library(draw: Draw, least_fault_rate: float = 0) -> bytes:
    shebang = draw.mix([b"#!lua name=%b"], [b"#!LUA  name=%b"], _FAULTY_SHEBANGS)
    lines = [shebang.replace(b"%b", draw.pick(LIBRARIES[:2]))]
    for name in draw.random.sample(NAMES, draw.mix((1, 1, 2), faults=[0])):
        fields = b"flags={%b}" % draw.pick(_FLAGS) + b", description='text'" * draw.chance(0.5)
        body = draw.pick(_BODIES if draw.chance(0.6) else _WRITING_BODIES)
        spelt = name.capitalize() if draw.chance(0.15) else name
        lines.append(_registration(spelt, body, draw.pick((fields, None))))
    if draw.chance(max(2 * draw.fault_rate, least_fault_rate)):
        lines.append(draw.pick((*_FAULTY_LINES, lines[-1])))
    return b"\n".join(lines)


@pool
def function_call(draw: Draw) -> list[bytes]:
    loaded = [name for name in NAMES if draw.view.has_function(draw.client, name)]
    name = draw.mix(loaded or NAMES, [*NAMES, *map(bytes.upper, loaded)])
    return [name, *keys_and_arguments(draw)]
