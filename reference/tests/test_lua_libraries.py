"""Our Lua libraries against those of real Redis, on drawn input."""

from random import Random

import pytest

from redquake_reference.wire.inline import quote

SHOW = """
local function show(value)
  if type(value) ~= 'table' then return type(value) == 'userdata' and 'null' or tostring(value) end
  local parts = {}
  for key, item in pairs(value) do parts[#parts + 1] = tostring(key) .. '=' .. show(item) end
  table.sort(parts)
  return '{' .. table.concat(parts, ',') .. '}'
end
local a, b, c = unpack(ARGV)
local results = {pcall(function() return %s end)}
return results[1] and show(results) or 'error'
"""

NUMBERS = "0 1 -1 2.5 3.5 31 32 33 127 128 -32 -33 -129 255 65536 0.1 2147483648 4294967297"
PATTERN_PARTS = "a b . %a %d [ab] [^a] []] (a) (.-) () (%d+) * + - ? ^ $ %b() %f[%w] %. %%"
JSON_VALUES = r'1 -0.5e2 "a" "\n\/" "\u00e9" "\ud83d\ude00" "\ud83d" null true [] {} 01 x'
JSON_SHAPES = ["%s", " [ %s , %s ] ", '{"k":%s, "l":[%s]}', "[%s,]", "[%s %s]", '{"k" %s}', "[%s"]
FIELDS = "b B h H i I3 l d f x c2 s > < !4"


def some(random, parts, most):
    return "".join(random.choices(parts, k=random.randint(0, most)))


def pattern_case(random):
    pattern = some(random, PATTERN_PARTS.split(), 4)
    if "(a)" in pattern and random.random() < 0.3:
        pattern += "%1" if pattern.index("(") == pattern.index("(a)") else ""
    return some(random, "aab1( ).]^", 8), pattern, str(random.randint(-3, 5))


def numbers(random):
    return random.choices(NUMBERS.split(), k=3)


def json_case(random):
    shape = random.choice(JSON_SHAPES)
    return [shape % tuple(random.choices(JSON_VALUES.split(), k=shape.count("%s")))]


def struct_case(random):
    return [
        some(random, FIELDS.split(), 3),
        *random.choices(["10", "127", "65536", "2147483647"], k=2),
    ]


@pytest.mark.parametrize(
    ("expression", "draw"),
    [
        ("{a:find(b, c)}, {a:match(b)}, {a:find(b, 1, true)}", pattern_case),
        ("{a:gsub(b, '<%0%1%%>')}, {a:gsub(b, {a='A'}, c)}, {a:gsub(b, tostring)}", pattern_case),
        ("(function(f) return {f()}, {f()}, {f()} end)(a:gmatch(b))", pattern_case),
        ("bit.band(a, b), bit.bor(a, b, c), bit.bxor(a, b), bit.bnot(a), bit.bswap(a)", numbers),
        ("bit.lshift(a, b), bit.rshift(a, b), bit.arshift(a, b)", numbers),
        ("bit.rol(a, b), bit.ror(a, b), bit.tohex(a), bit.tohex(a, b % 12 - 6)", numbers),
        ("math.randomseed(a % 1000), math.random(), math.random(9), math.random(-5, 5)", numbers),
        ("cjson.decode(a)", json_case),
        ("cjson.encode({cjson.decode(a), [4] = a, [5] = 1 / 3})", json_case),
        ("{cmsgpack.pack(a + 0, {b + 0, {k = c}}, c:rep(20)):byte(1, -1)}", numbers),
        ("cmsgpack.unpack_limit(cmsgpack.pack(a * b, {b + 0, {k = c}}, true), 2)", numbers),
        (
            "{struct.pack(a, b, c, b):byte(1, -1)}, struct.unpack(a, struct.pack(a, b, c, b))",
            struct_case,
        ),
        ("struct.size(a), redis.sha1hex(b)", struct_case),
    ],
)
def test_libraries_agree_with_redis(call, call_redis, expression, draw):
    random, outcomes = Random(0), set()
    for _ in range(300):
        arguments = " ".join(quote(word.encode()) for word in draw(random))
        line = f"EVAL {quote((SHOW % expression).encode())} 0 {arguments}"
        outcome = call_redis(line)
        assert call(line) == outcome, arguments
        outcomes.add(outcome)
    assert len(outcomes) > 10
