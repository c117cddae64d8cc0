-- The `cmsgpack` library: MessagePack, without its binary and extension types.

local binary = require("binary")
local checks = require("checks")

local char = string.char

local MAX_PACKED_DEPTH = 16 -- deeper tables become nil, which ends cycles
local NIL, FALSE, TRUE, FLOAT32, FLOAT64 = 0xC0, 0xC2, 0xC3, 0xCA, 0xCB

-- A number or a length below `short_limit` is added to `short`. A larger one follows the tag that
-- `tags` has for its size in bytes.
local UNSIGNED = { short = 0x00, short_limit = 128, tags = { 0xCC, 0xCD, [4] = 0xCE, [8] = 0xCF } }
local SIGNED = { short = 0x00, short_limit = 0, tags = { 0xD0, 0xD1, [4] = 0xD2, [8] = 0xD3 } }
local STRING = { short = 0xA0, short_limit = 32, tags = { 0xD9, 0xDA, [4] = 0xDB } }
local ARRAY = { short = 0x90, short_limit = 16, tags = { [2] = 0xDC, [4] = 0xDD } }
local MAP = { short = 0x80, short_limit = 16, tags = { [2] = 0xDE, [4] = 0xDF } }
local SMALLEST_SHORT = -32

local function header(family, number)
  if number >= SMALLEST_SHORT and number < family.short_limit then
    return char(family.short + number % 256)
  end
  for _, size in ipairs({ 1, 2, 4, 8 }) do
    if family.tags[size] and number < 256 ^ size and number >= -256 ^ size / 2 then
      return char(family.tags[size]) .. binary.pack_integer(number, size)
    end
  end
end

local function pack_number(number)
  if number % 1 == 0 and number >= -2 ^ 63 and number < 2 ^ 63 then
    return header(number < 0 and SIGNED or UNSIGNED, number)
  end
  local narrow = binary.pack_float(number, 4)
  if binary.unpack_float(narrow) == number then return char(FLOAT32) .. narrow end
  return char(FLOAT64) .. binary.pack_float(number, 8)
end

local function pack(value, depth)
  local kind = type(value)
  if kind == "string" then return header(STRING, #value) .. value end
  if kind == "number" then return pack_number(value) end
  if kind == "boolean" then return char(value and TRUE or FALSE) end
  if kind ~= "table" or depth == MAX_PACKED_DEPTH then return char(NIL) end
  local count, listed, pieces = 0, 0, {}
  for _ in pairs(value) do count = count + 1 end
  for index in ipairs(value) do listed = index end
  if listed == count then
    for index, item in ipairs(value) do pieces[index] = pack(item, depth + 1) end
  else
    for key, item in pairs(value) do
      pieces[#pieces + 1] = pack(key, depth + 1) .. pack(item, depth + 1)
    end
  end
  return header(listed == count and ARRAY or MAP, count) .. table.concat(pieces)
end

local MEANINGS = {}
for _, family in ipairs({ UNSIGNED, SIGNED, STRING, ARRAY, MAP }) do
  for number = 0, family.short_limit - 1 do
    MEANINGS[family.short + number] = { family = family, number = number }
  end
  for size, tag in pairs(family.tags) do MEANINGS[tag] = { family = family, size = size } end
end
for number = SMALLEST_SHORT, -1 do MEANINGS[number % 256] = { family = SIGNED, number = number } end

local function read(take)
  local tag = string.byte(take(1))
  if tag == NIL then return nil end
  if tag == FALSE or tag == TRUE then return tag == TRUE end
  if tag == FLOAT32 then return binary.unpack_float(take(4)) end
  if tag == FLOAT64 then return binary.unpack_float(take(8)) end
  local meaning = MEANINGS[tag] or error("Bad data format in input.")
  local family = meaning.family
  local number = meaning.number or binary.unpack_integer(take(meaning.size), family == SIGNED)
  if family == STRING then return take(number) end
  if family ~= ARRAY and family ~= MAP then return number end
  local items = {}
  for index = 1, number do
    if family == MAP then index = read(take) end
    items[index] = read(take)
  end
  return items
end

-- The offset of what is left, or -1 for nothing, and then up to `most` values.
local function read_several(name, data, most, offset)
  data = checks.text(data, 1, name)
  if not (offset >= 0 and most >= 0) then
    error("Invalid request to unpack with offset of " .. offset .. " and limit of " .. most .. ".")
  end
  if offset > #data then
    error("Start offset " .. offset .. " greater than input length " .. #data .. ".")
  end
  local function take(size)
    offset = offset + size
    if offset > #data then error("Missing bytes in input.") end
    return string.sub(data, offset - size + 1, offset)
  end
  local values, count = {}, 0
  while offset < #data and count < most do
    count = count + 1
    values[count] = read(take)
  end
  return offset < #data and offset or -1, unpack(values, 1, count)
end

local cmsgpack = {}

function cmsgpack.pack(...)
  local values, count = { ... }, select("#", ...)
  if count == 0 then checks.bad_argument(0, "pack", "MessagePack pack needs input.") end
  for index = 1, count do values[index] = pack(values[index], 0) end
  return table.concat(values)
end

function cmsgpack.unpack(data)
  return select(2, read_several("unpack", data, math.huge, 0))
end

function cmsgpack.unpack_one(data, offset)
  return read_several("unpack_one", data, 1, checks.integer(offset or 0, 2, "unpack_one"))
end

function cmsgpack.unpack_limit(data, most, offset)
  local name = "unpack_limit"
  most, offset = checks.integer(most, 2, name), checks.integer(offset or 0, 3, name)
  return read_several(name, data, most, offset)
end

return cmsgpack
