-- The `bit` library: operations on signed 32-bit integers.

local checks = require("checks")

local floor = math.floor

local WORD = 2 ^ 32
local ROUNDER = 2 ^ 52 + 2 ^ 51 -- a sum with this has no fraction left: halves go to the even side

local function unsigned(value, position, name)
  return (checks.number(value, position, name) + ROUNDER) % WORD
end

local function signed(word)
  word = word % WORD
  return word < WORD / 2 and word or word - WORD
end

local function common_bits(a, b)
  local result, place = 0, 1
  while a > 0 and b > 0 do
    if a % 2 + b % 2 == 2 then result = result + place end
    a, b, place = floor(a / 2), floor(b / 2), place * 2
  end
  return result
end

local bit = {}

for name, combine in pairs({
  band = common_bits,
  bor = function(a, b) return a + b - common_bits(a, b) end,
  bxor = function(a, b) return a + b - 2 * common_bits(a, b) end,
}) do
  bit[name] = function(...)
    local operands = { ... }
    local result = unsigned(operands[1], 1, name)
    for position = 2, select("#", ...) do
      result = combine(result, unsigned(operands[position], position, name))
    end
    return signed(result)
  end
end

local function rotate_left(word, count)
  return word * 2 ^ count % WORD + floor(word / 2 ^ (32 - count))
end

for name, shift in pairs({
  lshift = function(word, count) return word * 2 ^ count end,
  rshift = function(word, count) return floor(word / 2 ^ count) end,
  arshift = function(word, count) return floor(signed(word) / 2 ^ count) end,
  rol = rotate_left,
  ror = function(word, count) return rotate_left(word, 32 - count) end,
}) do
  bit[name] = function(value, count)
    return signed(shift(unsigned(value, 1, name), unsigned(count, 2, name) % 32))
  end
end

function bit.tobit(value) return signed(unsigned(value, 1, "tobit")) end
function bit.bnot(value) return signed(-1 - unsigned(value, 1, "bnot")) end

function bit.bswap(value)
  local word, result = unsigned(value, 1, "bswap"), 0
  for _ = 1, 4 do
    word, result = floor(word / 256), result * 256 + word % 256
  end
  return signed(result)
end

function bit.tohex(value, digits)
  local word = unsigned(value, 1, "tohex")
  digits = signed(unsigned(digits or 8, 2, "tohex"))
  local text = string.format(digits < 0 and "%08X" or "%08x", word)
  return string.sub(text, 9 - math.min(8, math.abs(digits)))
end

return bit
