-- The `struct` library: C structures of a little-endian 64-bit machine.

local binary = require("binary")
local bit = require("bit")
local checks = require("checks")
local limits = require("limits")

local MAX_INTEGER_BYTES = 32
local NATIVE_ALIGNMENT = 8
local SIZES = { b = 1, B = 1, h = 2, H = 2, l = 8, L = 8, T = 8, f = 4, d = 8, x = 1, s = 0 }
local DEFAULT_SIZES = { i = 4, I = 4, c = 1, ["!"] = NATIVE_ALIGNMENT }

-- Calls visit(letter, size, padding, ordered) for each field. It gives the bytes that the field
-- took; `ordered` turns bytes between the field's order and the most significant first.
local function walk(name, layout, offset, visit)
  local ordered, alignment, at = string.reverse, 1, 1
  layout = checks.text(layout, 1, name)
  while at <= #layout do
    local letter = string.sub(layout, at, at)
    local digits = DEFAULT_SIZES[letter] and string.match(layout, "^%d*", at + 1) or ""
    local size = tonumber(digits) or DEFAULT_SIZES[letter] or SIZES[letter]
    at = at + 1 + #digits
    if letter == "<" or letter == ">" then
      ordered = letter == "<" and string.reverse or tostring
    elseif letter == "!" then
      if math.frexp(size) ~= 0.5 then error("alignment " .. size .. " is not a power of 2") end
      alignment = size
    elseif size then
      if letter ~= "c" and size > MAX_INTEGER_BYTES then
        error("integral size " .. size .. " is larger than limit of " .. MAX_INTEGER_BYTES)
      end
      local unit = letter == "c" and 1 or math.max(1, math.min(size, alignment))
      local padding = bit.band(unit - bit.band(offset, unit - 1), unit - 1)
      offset = offset + padding + visit(letter, size, padding, ordered)
    elseif letter ~= " " then
      checks.bad_argument(1, name, "invalid format option '" .. letter .. "'")
    end
  end
  return offset
end

local struct = {}

function struct.pack(layout, ...)
  local values, position, pieces = { layout, ... }, 1, {}
  walk("pack", layout, 0, function(letter, size, padding, ordered)
    local piece = "\0"
    if letter ~= "x" then position = position + 1 end
    if letter == "c" or letter == "s" then
      local text = checks.text(values[position], position, "pack")
      if #text < size then checks.bad_argument(position, "pack", "string too short") end
      piece = letter == "s" and text .. "\0" or size == 0 and text or string.sub(text, 1, size)
    elseif letter ~= "x" then
      local pack = (letter == "f" or letter == "d") and binary.pack_float or binary.pack_integer
      piece = ordered(pack(checks.number(values[position], position, "pack"), size))
    end
    pieces[#pieces + 1] = string.rep("\0", padding) .. piece
    return #piece
  end)
  return table.concat(pieces)
end

function struct.unpack(layout, data, start)
  data = checks.text(data, 2, "unpack")
  local values, offset = {}, checks.integer(start or 1, 3, "unpack") - 1
  if not (offset >= 0) then checks.bad_argument(3, "unpack", "offset must be 1 or greater") end
  walk("unpack", layout, offset, function(letter, size, padding, ordered)
    offset = offset + padding
    if letter == "c" and size == 0 then
      size = tonumber(table.remove(values) or "") or error("format 'c0' needs a previous size")
    elseif letter == "s" then
      local ending = string.find(data, "\0", offset + 1, true)
      size = (ending or error("unfinished string in data")) - offset
    end
    if not (size >= 0 and offset + size <= #data) then
      checks.bad_argument(2, "unpack", "data string too short")
    end
    limits.charge(size)
    local field = string.sub(data, offset + 1, offset + size)
    if letter == "c" or letter == "s" then
      values[#values + 1] = letter == "s" and string.sub(field, 1, -2) or field
    elseif letter == "f" or letter == "d" then
      values[#values + 1] = binary.unpack_float(ordered(field))
    elseif letter ~= "x" then
      values[#values + 1] = binary.unpack_integer(ordered(field), letter == string.lower(letter))
    end
    offset = offset + size
    return size
  end)
  values[#values + 1] = offset + 1
  return unpack(values)
end

function struct.size(layout)
  return walk("size", layout, 0, function(letter, size)
    if letter == "s" or (letter == "c" and size == 0) then
      local option = letter == "s" and "s" or "c0"
      checks.bad_argument(1, "size", "option '" .. option .. "' has no fixed size")
    end
    return size
  end)
end

return struct
