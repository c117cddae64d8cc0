from random import Random

import pytest

from redquake_reference.engine import Chooser, Engine


def test_the_script_cache(transcript):
    sha = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db"
    transcript(f"""
        EVALSHA {sha} 0           -> -NOSCRIPT No matching script. Please use EVAL.
        SCRIPT LOAD "return 1"    -> "{sha}"
        EVALSHA {sha.upper()} 0   -> 1
        SCRIPT EXISTS {sha} other -> [1 0]
        SCRIPT FLUSH              -> +OK
        SCRIPT EXISTS {sha}       -> [0]
        SCRIPT LOAD "return ("    -> -ERR Error compiling script (new function): user_script:1: ...
        EVAL "return 1" 2 k       -> -ERR Number of keys can't be greater than number of args
        EVAL "return 1" -1        -> -ERR Number of keys can't be negative
    """)


def test_lua_values_as_replies(transcript):
    transcript("""
        EVAL "return {KEYS[1], ARGV[1], -3.9, true, false, nil, 1}" 1 k a -> ["k" "a" -3 1 nil]
        EVAL "return {{ok='fine'}, {err='MY fault'}}" 0 -> [+fine -MY fault]
        EVAL "return redis.error_reply('alone')" 0 -> -ERR alone
        EVAL "return {double=1.5}" 0 -> "1.5"
        HELLO 3
        EVAL "return {{double=1.5}, {map={a=1}}, {set={a=1}}, true}" 0 -> [1.5 {"a" 1} ~["a"] 1]
        EVAL "redis.setresp(3) return {true, false}" 0 -> [True False]
    """)


def test_replies_as_lua_values(transcript):
    transcript("""
        EVAL "return redis.call('SET', 'k', 0.1).ok" 0 -> "OK"
        GET k                     -> "0.10000000000000001"
        EVAL "return redis.call('ECHO', -0)" 0 -> "-0"
        EVAL "return type(redis.call('GET', 'none'))" 0 -> "boolean"
        EVAL "redis.setresp(3) return type(redis.call('GET', 'none'))" 0 -> "nil"
        HSET h f v
        EVAL "return redis.call('HGETALL', 'h')[2]" 0 -> "v"
        EVAL "redis.setresp(3) return redis.call('HGETALL', 'h').map.f" 0 -> "v"
        ZADD z 2.5 m
        EVAL "redis.setresp(3) return redis.call('ZSCORE', 'z', 'm').double * 2" 0 -> 5
        EVAL "redis.call('SELECT', 1) return redis.call('EXISTS', 'k')" 0 -> 0
        EXISTS k                  -> 1
    """)


def test_errors(transcript):
    transcript("""
        EVAL "redis.call('SET', 'k', 'v')\\nredis.call('LPOP', 'k')" 0 -> -WRONGTYPE ...script:2.
        GET k                     -> "v"
        EVAL "return redis.pcall('LPOP', 'k').err" 0 -> "WRONGTYPE ..."
        EVAL "return {pcall(redis.call, 'NONSENSE')}" 0 -> [nil "ERR Unknown Redis command ..."]
        EVAL "return redis.pcall('GET', {})" 0 -> -ERR Lua redis lib command arguments must be ...
        EVAL "return redis.pcall('MULTI')" 0 -> -ERR This Redis command is not allowed from script
        EVAL "error('mine')" 0    -> -ERR user_script:1: mine script: ...
        EVAL "return x" 0         -> -ERR user_script:1: ... nonexistent global variable 'x' ...
        EVAL "x = 1" 0            -> -ERR user_script:1: Attempt to modify a readonly table ...
    """)


def test_read_only_scripts(transcript):
    transcript("""
        EVAL_RO "return redis.pcall('DEL', 'k')" 0 -> -ERR Write commands are not allowed ...
        EVAL_RO "return redis.pcall('PUBLISH', 'c', 1)" 0 -> -ERR Write commands are not ...
        EVAL "#!lua flags=no-writes\\nreturn redis.pcall('DEL', 'k')" 0 -> -ERR Write commands ...
        EVAL_RO "#!lua\\nreturn 1" 0 -> -ERR Can not execute a script with write flag ...
        EVAL "#!lua flags=x\\nreturn 1" 0 -> -ERR Unexpected flag in script shebang: x
        EVAL "#!perl\\nreturn 1" 0 -> -ERR Unexpected engine in script shebang: #!perl
    """)


class Listener(Chooser):
    def __init__(self):
        super().__init__(Random(0))
        self.heard = []

    def unspecified(self, *, effect):
        self.heard.append(effect)


@pytest.mark.parametrize(
    ("source", "heard"),
    [
        ("redis.call('SADD', 's', 1) return redis.call('SMEMBERS', 's')", []),
        ("redis.call('SADD', 's', 1, 2) return redis.call('SMEMBERS', 's')", [False]),
        ("return redis.call('SET', 'k', redis.call('TIME')[1])", [False, True]),
        ("redis.call('ZADD', 'z', 0.1, 'm') return redis.call('ZSCORE', 'z', 'm')", [False]),
        ("return math.random(10)", [False]),
        ("math.randomseed(1) return math.random(10)", []),
        ("return 1e30", [False]),
    ],
)
def test_a_script_that_another_server_may_answer_otherwise_says_so(source, heard):
    engine = Engine(Listener())
    engine.execute(engine.connect(print), [b"EVAL", source.encode(), b"0"], 0)
    assert engine.chooser.heard == heard


def test_unseeded_random_numbers_follow_the_engine():
    def draw(seed):
        engine = Engine(Chooser(Random(seed)))
        return engine.execute(engine.connect(print), [b"EVAL", b"return math.random(1e9)", b"0"], 0)

    assert draw(1) == draw(1) != draw(2)


def test_a_table_that_holds_itself_ends_in_a_nested_error(call):
    reply = call('EVAL "local t = {} t[1], t[2] = t, t return t" 0')
    assert reply.startswith("[[[") and "[-ERR reached lua stack limit " in reply
