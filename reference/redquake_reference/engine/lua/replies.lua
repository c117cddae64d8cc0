-- Replies in RESP, to Lua values and back.

local frozen = require("frozen")
local host = require("host")

local find, sub, format = string.find, string.sub, string.format

local MAX_DEPTH = 100
local VERBATIM_FORMAT_BYTES = 3

local replies = {}

local function read(data, at)
  local line_end = find(data, "\r\n", at, true)
  local mark, line = sub(data, at, at), sub(data, at + 1, line_end - 1)
  at = line_end + 2
  if mark == ":" then return tonumber(line), at end
  if mark == "+" then return { ok = line }, at end
  if mark == "-" then return { err = line }, at end
  if mark == "_" then return nil, at end
  if mark == "#" then return line == "t", at end
  if mark == "," then return { double = tonumber(line) }, at end
  if mark == "(" then return { big_number = line }, at end
  local size = tonumber(line)
  if size < 0 then return false, at end
  if mark == "$" then return sub(data, at, at + size - 1), at + size + 2 end
  if mark == "=" then
    local kind, text = string.match(sub(data, at, at + size - 1), "^(...):(.*)")
    return { verbatim_string = { format = kind, string = text } }, at + size + 2
  end
  local items = {}
  for index = 1, size do
    local item
    item, at = read(data, at)
    if mark == "%" then
      items[item], at = read(data, at)
    elseif mark == "~" then
      items[item] = true
    else
      items[index] = item
    end
  end
  return mark == "%" and { map = items } or mark == "~" and { set = items } or items, at
end

function replies.decode(data)
  return (read(data, 1))
end

function replies.line(mark, text)
  return mark .. string.gsub(string.match(text, "^%Z*"), "[\r\n]", " ") .. "\r\n"
end

local function integer(number)
  if number >= -2 ^ 63 and number < 2 ^ 63 then return format(":%d\r\n", number) end
  host.ask("unspecified") -- C leaves this conversion to the processor
  return ":-9223372036854775808\r\n"
end

local function field(t, name, kind)
  local value = rawget(t, name)
  return type(value) == kind and value
end

-- The tables that stand for a single value.
local function scalar(t)
  if field(t, "err", "string") then return replies.line("-", t.err) end
  if field(t, "ok", "string") then return replies.line("+", t.ok) end
  if field(t, "double", "number") then return format(",%.17g\r\n", t.double) end
  if field(t, "big_number", "string") then return replies.line("(", t.big_number) end
  local verbatim = field(t, "verbatim_string", "table")
  if verbatim and field(verbatim, "format", "string") and field(verbatim, "string", "string") then
    local kind = sub(verbatim.format .. "   ", 1, VERBATIM_FORMAT_BYTES)
    return "=" .. #kind + 1 + #verbatim.string .. "\r\n" .. kind .. ":" .. verbatim.string .. "\r\n"
  end
end

function replies.encode(result, protocol)
  local pieces = {}
  local write, is_too_deep

  local function write_aggregate(t, depth)
    -- Once for all: a table that holds itself twice would otherwise give 2^100 items.
    is_too_deep = is_too_deep or depth > MAX_DEPTH
    if is_too_deep then
      host.ask("unspecified") -- Redis gives up further down
      pieces[#pieces + 1] = "-ERR reached lua stack limit\r\n"
      return
    end
    local header_at, count = #pieces + 1, 0
    local map, set = field(t, "map", "table"), field(t, "set", "table")
    pieces[header_at] = ""
    if map or set then
      for key, value in next, frozen.readable(map or set) do
        count = count + 1
        write(key, depth)
        if map then write(value, depth) end
      end
    else
      for index, item in ipairs(t) do
        count = index
        write(item, depth)
      end
    end
    pieces[header_at] = (map and "%" or set and "~" or "*") .. count .. "\r\n"
  end

  function write(value, depth)
    local kind, piece = type(value), "_\r\n"
    if kind == "string" then
      piece = "$" .. #value .. "\r\n" .. value .. "\r\n"
    elseif kind == "number" then
      piece = integer(value)
    elseif kind == "boolean" and protocol == 3 then
      piece = value and "#t\r\n" or "#f\r\n"
    elseif value == true then
      piece = ":1\r\n"
    elseif kind == "table" then
      piece = scalar(value)
      if not piece then return write_aggregate(value, depth + 1) end
    end
    pieces[#pieces + 1] = piece
  end

  write(result, 0)
  return table.concat(pieces)
end

return replies
