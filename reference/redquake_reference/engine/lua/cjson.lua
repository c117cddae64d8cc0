-- The `cjson` library. Its settings last for one script.

local checks = require("checks")

local find, match, sub, char, floor = string.find, string.match, string.sub, string.char, math.floor

local NULL = newproxy()

-- Each setting is a function of the library, with these arguments by default.
local DEFAULTS = {
  decode_invalid_numbers = { true },
  decode_max_depth = { 1000 },
  encode_invalid_numbers = { false },
  encode_keep_buffer = { true },
  encode_max_depth = { 1000 },
  encode_number_precision = { 14 },
  encode_sparse_array = { false, 2, 10 },
}
local SWITCHES = { on = true, off = false }

local library = { null = NULL, _NAME = "cjson", _VERSION = "2.1.0" }
local cjson = { library = library }
local changed_settings

function cjson.reset()
  changed_settings = {}
end

local function setting(name)
  return unpack(changed_settings[name] or DEFAULTS[name])
end

for name, defaults in pairs(DEFAULTS) do
  library[name] = function(...)
    local values, given = { setting(name) }, { ... }
    for position, default in ipairs(defaults) do
      local value = given[position]
      if SWITCHES[value] ~= nil then value = SWITCHES[value] end
      if value ~= nil then
        values[position] = type(default) == "number" and checks.integer(value, position, name)
          or value
      end
    end
    changed_settings[name] = values
    return unpack(values)
  end
end

-- Encoding

local UNESCAPED = {
  b = "\b", f = "\f", n = "\n", r = "\r", t = "\t", ['"'] = '"', ["\\"] = "\\", ["/"] = "/",
}
local ESCAPED = { ["\127"] = "\\u007f" }
for byte = 0, 31 do ESCAPED[char(byte)] = string.format("\\u%04x", byte) end
for letter, character in pairs(UNESCAPED) do ESCAPED[character] = "\\" .. letter end

local function refuse(value, reason)
  error("Cannot serialise " .. type(value) .. ": " .. reason)
end

local function encode_string(text)
  return '"' .. string.gsub(text, '[%c"\\/]', ESCAPED) .. '"'
end

local function encode_number(number)
  if not (math.abs(number) < math.huge) then
    local allowed = setting("encode_invalid_numbers")
    if not allowed then refuse(number, "must not be NaN or Inf") end
    if allowed == "null" then return "null" end
    if number ~= number then return "nan" end
  end
  return string.format("%." .. setting("encode_number_precision") .. "g", number)
end

-- 0 for a table that is to be an object.
local function array_length(t)
  local count, length = 0, 0
  for key in pairs(t) do
    if type(key) ~= "number" or key < 1 or key % 1 ~= 0 then return 0 end
    count, length = count + 1, math.max(length, key)
  end
  local as_object, ratio, safe_length = setting("encode_sparse_array")
  if ratio > 0 and length > count * ratio and length > safe_length then
    return as_object and 0 or refuse(t, "excessively sparse array")
  end
  return length
end

local function encode(value, depth)
  local kind = type(value)
  if kind == "string" then return encode_string(value) end
  if kind == "number" then return encode_number(value) end
  if kind == "boolean" then return tostring(value) end
  if value == nil or value == NULL then return "null" end
  if kind ~= "table" then refuse(value, "type not supported") end
  if depth > setting("encode_max_depth") then
    error("Cannot serialise, excessive nesting (" .. depth .. ")")
  end
  local pieces, length = {}, array_length(value)
  for index = 1, length do pieces[index] = encode(rawget(value, index), depth + 1) end
  if length > 0 then return "[" .. table.concat(pieces, ",") .. "]" end
  for key, item in pairs(value) do
    if type(key) == "number" then key = encode_number(key) end
    if type(key) ~= "string" then refuse(key, "table key must be a number or string") end
    pieces[#pieces + 1] = encode_string(key) .. ":" .. encode(item, depth + 1)
  end
  return "{" .. table.concat(pieces, ",") .. "}"
end

function library.encode(...)
  if select("#", ...) ~= 1 then checks.bad_argument(1, "encode", "expected 1 argument") end
  return encode((...), 1)
end

-- Decoding. Each reader gives a value and the position after it.

local TOKEN_NAMES = {
  ["{"] = "T_OBJ_BEGIN", ["}"] = "T_OBJ_END", ["["] = "T_ARR_BEGIN", ["]"] = "T_ARR_END",
  [":"] = "T_COLON", [","] = "T_COMMA", ['"'] = "T_STRING", ["-"] = "T_NUMBER", [""] = "T_END",
}
for digit = 0, 9 do TOKEN_NAMES[tostring(digit)] = "T_NUMBER" end
local LITERALS = { ["true"] = true, ["false"] = false, null = NULL }

local function expected(what, found, at)
  error("Expected " .. what .. " but found " .. (found or "invalid token") .. " at character " .. at)
end

local function peek(text, at)
  at = match(text, "^[ \t\r\n]*()", at)
  return sub(text, at, at), at
end

local function utf8(code)
  if code < 0x80 then return char(code) end
  local tail, room = "", 0x40
  repeat
    tail, code, room = char(0x80 + code % 0x40) .. tail, floor(code / 0x40), room / 2
  until code < room
  return char(0x100 - 2 * room + code) .. tail
end

local function read_escape(text, at)
  local letter = sub(text, at + 1, at + 1)
  if letter ~= "u" then
    return UNESCAPED[letter] or expected("value", "invalid escape code", at), at + 2
  end
  local high, low = match(text, "^\\u([dD][89abAB]%x%x)\\u([dD][c-fC-F]%x%x)", at)
  if high then
    return utf8(0x10000 + tonumber(high, 16) % 0x400 * 0x400 + tonumber(low, 16) % 0x400), at + 12
  end
  local code = tonumber(match(text, "^\\u(%x%x%x%x)", at) or "", 16)
  if not code or (code >= 0xD800 and code <= 0xDFFF) then
    expected("value", "invalid unicode escape code", at)
  end
  return utf8(code), at + 6
end

local function read_string(text, at)
  local pieces = {}
  at = at + 1
  while true do
    local stop = find(text, '["\\%z]', at) or #text + 1
    local mark = sub(text, stop, stop)
    pieces[#pieces + 1] = sub(text, at, stop - 1)
    if mark == '"' then return table.concat(pieces), stop + 1 end
    if mark ~= "\\" then expected("value", "unexpected end of string", stop) end
    pieces[#pieces + 1], at = read_escape(text, stop)
  end
end

local function read_word(text, at)
  local word = match(text, "^[%w.+-]*", at)
  if LITERALS[word] ~= nil then return LITERALS[word], at + #word end
  local number = not find(word, "^%.") and tonumber(word)
  local is_standard = find(word, "^%-?[1-9]") or find(word .. " ", "^%-?0[^%dxX]")
  if not number or not (is_standard or setting("decode_invalid_numbers")) then
    expected("value", TOKEN_NAMES[sub(text, at, at)], at)
  end
  return number, at + #word
end

local read_value

local function read_key(text, at)
  local mark, key
  mark, at = peek(text, at)
  if mark ~= '"' then expected("object key string", TOKEN_NAMES[mark], at) end
  key, at = read_string(text, at)
  mark, at = peek(text, at)
  if mark ~= ":" then expected("colon", TOKEN_NAMES[mark], at) end
  return key, at + 1
end

local function read_table(text, at, depth, closer)
  if depth > setting("decode_max_depth") then
    error("Found too many nested data structures (" .. depth .. ") at character " .. at)
  end
  local items = {}
  local mark, mark_at = peek(text, at + 1)
  while mark ~= closer do
    local key
    if closer == "}" then key, at = read_key(text, at + 1) else key, at = #items + 1, at + 1 end
    items[key], at = read_value(text, at, depth)
    mark, mark_at = peek(text, at)
    if mark ~= "," and mark ~= closer then
      local ending = closer == "}" and "object end" or "array end"
      expected("comma or " .. ending, TOKEN_NAMES[mark], mark_at)
    end
    at = mark_at
  end
  return items, mark_at + 1
end

function read_value(text, from, depth)
  local mark, at = peek(text, from)
  if mark == '"' then return read_string(text, at) end
  if mark == "[" then return read_table(text, at, depth + 1, "]") end
  if mark == "{" then return read_table(text, at, depth + 1, "}") end
  return read_word(text, at)
end

function library.decode(...)
  if select("#", ...) ~= 1 then checks.bad_argument(1, "decode", "expected 1 argument") end
  local text = checks.text((...), 1, "decode")
  local value, after = read_value(text, 1, 0)
  local mark, at = peek(text, after)
  if mark ~= "" and mark ~= "\0" then expected("the end", TOKEN_NAMES[mark], at) end
  return value
end

return cjson
