"""Lua scripts. There are few, since a server keeps each one that it has run."""

from hashlib import sha1

from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.pools.registry import menu, pool
from redquake_conformance.generate.pools.texts import value
from redquake_conformance.oracle.engine.predictability import NO_SUCH_SCRIPT
from redquake_conformance.target.safety import SETS_A_GLOBAL

# This must work whatever scripts came before it.
CANARY = (b"EVAL", b"return 'alive'", b"1", b"k1")

_BODIES = """
    return ARGV[1]
    return {KEYS[1], ARGV[1], ARGV[2]}
    return {#KEYS, #ARGV}
    return tonumber(ARGV[1])
    return type(ARGV[1]) .. #ARGV[1]
    return 3.99
    return -3.99
    return 2^53
    return true
    return false
    return nil
    return 1, 2
    return {}
    return {1, 2, nil, 4}
    return {1, 'a', {2, {true, false}}, 2.5}
    return {a = 1}
    return {ok = 'FINE'}
    return {err = 'MINE it broke'}
    return {{ok = 'a'}, {err = 'MINE b'}}
    return {double = 1.5}
    return {map = {a = 1}}
    return {set = {a = true}}
    return redis.status_reply('FINE')
    return redis.error_reply('MINE it broke')
    return redis.sha1hex(ARGV[1])
    error('boom')
    return pcall(error, 'boom')
    return unknown_name
    return 1 +
    return redis.call('REDQUAKE-NO-SUCH-COMMAND')
    return redis.call()
    return redis.call('GET')
    return redis.call('MULTI')
    return redis.call('PING')
    return redis.call('PING').ok
    return redis.call('SET', KEYS[1], {})
    return redis.call('SET', KEYS[1], 12)
    return redis.call('SET', KEYS[1], 1.5)
    return redis.call('GET', KEYS[1]) == false
    return type(redis.call('EXISTS', KEYS[1]))
    return type(redis.pcall('LPOP', KEYS[1]))
    return redis.pcall('INCRBY', KEYS[1], 'x').err ~= nil
    redis.pcall('INCRBY', KEYS[1], 'x'); return 'went on'
    redis.call('SET', KEYS[1], 'a'); redis.call('LPOP', KEYS[1]); return redis.call('DEL', KEYS[1])
    redis.call('RPUSH', KEYS[1], ARGV[1]); return redis.call('LPOP', KEYS[1])
    if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0
    return redis.call('RENAME', KEYS[1], KEYS[#KEYS])
    return redis.call('MGET', unpack(KEYS))
    redis.setresp(3); return redis.call('GET', KEYS[1]) == nil
    redis.setresp(3); return {true, false}
    return cjson.encode({1, 'a', true, {2.5}})
    return cjson.encode({a = ARGV[1]})
    return cjson.encode({})
    return cjson.decode('[1, "a", [2], 2.5]')
    return cjson.decode('{"a": null}').a == cjson.null
    return cjson.decode('{')
    return {bit.band(12, 10), bit.bor(12, 10), bit.bxor(12, 10), bit.bnot(0), bit.tobit(2^32 + 1)}
    return {bit.lshift(1, 31), bit.rshift(-1, 28), bit.arshift(-16, 2), bit.tohex(255)}
    return {cmsgpack.unpack(cmsgpack.pack(1, 'a', {2}))}
    return {struct.unpack('>HB', struct.pack('>HB', 258, 3))}
    return {string.format('%d %s', 7, 'a'), string.rep('ab', 2), table.concat({1, 2}, ',')}
"""
_WITH_FLAGS = (
    b"#!lua\nreturn redis.call('SET', KEYS[1], 'a')",
    b"#!lua flags=no-writes\nreturn redis.call('SET', KEYS[1], 'a')",
    b"#!lua flags=no-writes,allow-stale\nreturn redis.call('GET', KEYS[1])",
    b"#!lua flags=nothing\nreturn KEYS[1]",
)
SCRIPTS = [
    *(line.strip().encode() for line in _BODIES.strip().splitlines()),
    *(*_WITH_FLAGS, SETS_A_GLOBAL),
]
_KEYLESS = [script for script in SCRIPTS if b"KEYS[" not in script and b"(KEYS" not in script]


def keys_and_arguments(draw: Draw) -> list[bytes]:
    keys = [draw.key("string") for _ in range(draw.pick((1, 1, 2)))]
    key_count = draw.mix([b"%d" % len(keys)], faults=menu("-1 9 x"))
    return [key_count, *keys, *(value(draw) for _ in range(draw.between(1, 2)))]


def hash_of(script: bytes) -> bytes:
    return sha1(script).hexdigest().encode()


@pool
def script_body(draw: Draw) -> bytes:
    draw.last_script = draw.pick(SCRIPTS)
    return draw.last_script


@pool
def script(draw: Draw) -> list[bytes]:
    return [script_body(draw), *keys_and_arguments(draw)]


@pool
def keyless_script(draw: Draw) -> list[bytes]:
    draw.last_script = draw.pick(_KEYLESS)
    return [draw.last_script, b"0", value(draw)]


@pool
def script_hash(draw: Draw) -> bytes:
    if draw.last_script is None or draw.chance(0.2):
        return NO_SUCH_SCRIPT
    return draw.mix([hash_of(draw.last_script)], [hash_of(draw.last_script).upper()])


@pool
def hashed_script(draw: Draw) -> list[bytes]:
    return [script_hash(draw), *keys_and_arguments(draw)]
