-- Numbers as bytes, the most significant first.

local host = require("host")

local FLOAT_LAYOUTS = { [4] = ">f", [8] = ">d" }
local FLOAT_OVERFLOW = 2 ^ 128 - 2 ^ 103

local binary = {}

function binary.pack_integer(number, size)
  local bytes = {}
  number = math.abs(number) < math.huge and math.modf(number) or 0
  for index = size, 1, -1 do
    bytes[index], number = number % 256, math.floor(number / 256)
  end
  return string.char(unpack(bytes, 1, size))
end

function binary.unpack_integer(data, is_signed)
  local number = is_signed and data ~= "" and string.byte(data) >= 128 and -1 or 0
  for index = 1, #data do number = number * 256 + string.byte(data, index) end
  return number
end

function binary.pack_float(number, size)
  if size == 4 and math.abs(number) >= FLOAT_OVERFLOW then number = number * math.huge end
  return host.ask("pack_float", FLOAT_LAYOUTS[size], string.format("%.17g", number))
end

function binary.unpack_float(data)
  return host.ask("unpack_float", FLOAT_LAYOUTS[#data], data)
end

return binary
