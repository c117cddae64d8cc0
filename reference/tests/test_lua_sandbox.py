"""A script reaches nothing outside, leaves nothing behind, and comes to an end."""

import pytest

from redquake_reference.engine import Command
from redquake_reference.engine.table import NO_KEYS
from redquake_reference.wire.inline import quote

KILLED = "-ERR Script killed: it ran for too long"

# Spends nearly all of the budget at once, so that the tests are quick.
LATE = "for _ = 1, 2 do pcall(table.insert, string, -5.998e8, 1) end "


@pytest.fixture
def run(call):
    return lambda source: call(f"EVAL {quote(source.encode())} 0")


@pytest.mark.parametrize(
    "name", ["python", "os", "io", "debug", "package", "require", "dofile", "getfenv", "newproxy"]
)
def test_dangerous_globals_are_absent(run, name):
    assert "nonexistent global" in run(f"return {name}")
    assert "nonexistent global" in run(f"return loadstring('return {name}')()")


def test_bytecode_is_refused(run):
    assert run("return type(loadstring(string.dump(function() end)))") == '"nil"'
    assert "binary chunk" in run("\x1bLuaQ")


@pytest.mark.parametrize(
    "source",
    [
        "string.len = 1",
        "rawset(string, 'len', 1)",
        "setmetatable(string, {})",
        "table.insert(string, 1)",
        "getmetatable('').__index.len = 1",
        "getmetatable(string).__index.len = 1",
        "select(2, pairs(string)).len = 1",
        "_G._G.string = 1",
    ],
)
def test_libraries_cannot_be_changed(run, source):
    assert run(source).startswith("-ERR")
    assert run("return {string.len('ab'), ('abc'):len(), #string}") == "[2 3 0]"


def test_settings_end_with_their_script(run):
    run("cjson.encode_number_precision(1) redis.setresp(3)")
    assert run("return {cjson.encode(123), false}") == '["123" nil]'


@pytest.mark.parametrize(
    "source",
    [
        "while true do end",
        "while true do pcall(function() while true do end end) end",
        "local function spin() while true do end end while true do xpcall(spin, spin) end",
        "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        "local function f() while true do pcall(f) end end f()",
        "while true do redis.pcall('PING') end",
        "return string.find(string.rep('a', 50), string.rep('a*', 50) .. 'b')",
        "return string.rep('a', 50):gsub(string.rep('.-', 50) .. 'b', '')",
        "return string.rep('', 2e9)",
        "local s = ('x'):rep(1e4) while true do s:upper() end",
        "table.insert({}, -1e9, 1)",
        "load(function() return ' ' end)",
        "local t = {} for i = 1, 60 do t = {t, t} end return t",
        "local t = {} for i = 1, 60 do t = {t, t} end return cjson.encode(t)",
    ],
)
def test_endless_scripts_are_killed(run, source):
    assert run(LATE + source).startswith(KILLED)
    assert run(LATE + "return 1") == "1"


def test_garbage_does_not_count_as_memory(run):
    assert run("local s = ('x'):rep(2e6) for i = 1, 150 do s = s .. i end return #s") == "2000342"


def test_memory_is_limited(run):
    assert "not enough memory" in run("local s = 'x' while true do s = s .. s end")
    assert run("return #string.rep('x', 1e7)") == "10000000"


@pytest.mark.parametrize(
    "source",
    [
        "local function f() return 1 + f() end return f()",
        "error({})",
        "error(setmetatable({}, {__tostring = error, __index = error}))",
        "coroutine.yield()",
        "return unpack({}, -2^31, 2^31 - 1)",
        "return unpack({}, 0, 2^31 - 1)",
        "return cjson.decode(string.rep('[', 1e5))",
        "return cmsgpack.unpack(string.rep('\\145', 1e5))",
    ],
)
def test_odd_scripts_give_an_error(run, source):
    assert run(source).startswith("-ERR")


def test_a_fault_of_the_engine_cannot_be_caught(run, profile, monkeypatch):
    broken = Command("BROKEN", "server", 1, frozenset(), NO_KEYS, "1.0.0", lambda ctx: 1 / 0)
    monkeypatch.setitem(profile.commands, b"BROKEN", broken)
    with pytest.raises(ZeroDivisionError):
        run("return pcall(redis.pcall, 'BROKEN')")
    assert run("return 1") == "1"
