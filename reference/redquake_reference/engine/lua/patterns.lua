-- Lua's patterns with the backtracking done in Lua, where its steps are counted. The built-in
-- matcher cannot be stopped, so it is asked only about one character class at a time.

local checks = require("checks")
local limits = require("limits")

local find, sub = string.find, string.sub

local MAX_CAPTURES = 32
local MAX_SEARCHED_CLASS_BYTES = 32
local COMPARED_BYTES_PER_STEP = 256

local function class_at(pattern, at)
  local first = sub(pattern, at, at)
  if first == "%" then
    if at == #pattern then error("malformed pattern (ends with '%')") end
    return sub(pattern, at, at + 1)
  end
  if first ~= "[" then return first end
  local last = sub(pattern, at + 1, at + 1) == "^" and at + 2 or at + 1
  repeat
    if last > #pattern then error("malformed pattern (missing ']')") end
    last = last + (sub(pattern, last, last) == "%" and 2 or 1)
  until sub(pattern, last, last) == "]"
  return sub(pattern, at, last)
end

-- Each kind of item makes a step: step(text, at, captures) gives where the whole match ends, or
-- nil. `rest` is the step for the items after it.

local function repeated(class, quantifier)
  local one = "^" .. class
  return function(rest)
    return function(text, at, captures)
      if quantifier == "" then return find(text, one, at) and rest(text, at + 1, captures) end
      if quantifier == "-" then
        while true do
          local ending = rest(text, at, captures)
          if ending or not find(text, one, at) then return ending end
          at = at + 1
        end
      end
      local farthest, most = at, quantifier == "?" and at + 1 or math.huge
      while farthest < most and find(text, one, farthest) do farthest = farthest + 1 end
      for next_at = farthest, quantifier == "+" and at + 1 or at, -1 do
        local ending = rest(text, next_at, captures)
        if ending then return ending end
      end
    end
  end
end

-- An item that can match in only one way. `advance` gives where it ends.
local function fixed(advance)
  return function(rest)
    return function(text, at, captures)
      at = advance(text, at, captures)
      return at and rest(text, at, captures)
    end
  end
end

local function built_in(item)
  return fixed(function(text, at)
    local _, last = find(text, "^" .. item, at)
    if sub(item, 2, 3) == "b" .. sub(text, at, at) then limits.charge((last or #text) - at) end
    return last and last + 1
  end)
end

local function opening(index)
  return fixed(function(_, at, captures)
    captures[-index] = at
    return at
  end)
end

local function closing(index, is_position)
  return fixed(function(text, at, captures)
    captures[index] = is_position and at or sub(text, captures[-index], at - 1)
    return at
  end)
end

local function same_as(index)
  return fixed(function(text, at, captures)
    local earlier = captures[index]
    if type(earlier) == "string" and sub(text, at, at + #earlier - 1) == earlier then
      return at + #earlier
    end
  end)
end

local at_end = fixed(function(text, at) return at > #text and at or nil end)

local function compile(pattern, may_anchor)
  pattern = string.match(pattern, "^%Z*")
  local compiled = { anchored = may_anchor and sub(pattern, 1, 1) == "^", captures = 0 }
  local items, open, closed = {}, {}, {}
  local at = compiled.anchored and 2 or 1
  while at <= #pattern do
    local token = class_at(pattern, at)
    local item
    if token == "(" then
      if compiled.captures == MAX_CAPTURES then error("too many captures") end
      compiled.captures = compiled.captures + 1
      open[#open + 1] = { index = compiled.captures, at = at }
      item = opening(compiled.captures)
    elseif token == ")" then
      local capture = table.remove(open) or error("invalid pattern capture")
      closed[capture.index] = true
      item = closing(capture.index, capture.at == at - 1)
    elseif token == "$" and at == #pattern then
      item = at_end
    elseif token == "%b" or token == "%f" then
      token = token == "%b" and sub(pattern, at, at + 3) or token .. class_at(pattern, at + 2)
      item = built_in(token)
    elseif find(token, "^%%%d") then
      local index = tonumber(sub(token, 2))
      item = closed[index] and same_as(index) or error("invalid capture index")
    else
      local class = find(token, "^[$^*+?-]") and "%" .. token or token
      local quantifier = string.match(pattern, "^[*+?-]?", at + #token)
      local is_needed = quantifier == "" or quantifier == "+"
      if #items == 0 and is_needed and #class <= MAX_SEARCHED_CLASS_BYTES then
        compiled.first_class = class
      end
      item, token = repeated(class, quantifier), token .. quantifier
    end
    items[#items + 1], at = item, at + #token
  end
  if #open > 0 then error("unfinished capture") end
  compiled.step = function(_, ending) return ending end
  for index = #items, 1, -1 do compiled.step = items[index](compiled.step) end
  return compiled
end

-- The first match from `at` on: its start, the position after it, and its captures.
local function search(compiled, text, at)
  local captures = {}
  while at <= #text + 1 do
    if compiled.first_class and not compiled.anchored then
      at = find(text, compiled.first_class, at)
      if not at then return end
    end
    local ending = compiled.step(text, at, captures)
    if ending then return at, ending, captures end
    if compiled.anchored then return end
    at = at + 1
  end
end

local function captured(compiled, text, start, ending, captures)
  if compiled.captures == 0 then return sub(text, start, ending - 1) end
  return unpack(captures, 1, compiled.captures)
end

local function read_arguments(name, text, pattern, start)
  text = checks.text(text, 1, name)
  start = checks.integer(start or 1, 3, name)
  if start < 0 then start = start + #text + 1 end
  return text, checks.text(pattern, 2, name), math.min(math.max(1, start), #text + 1)
end

local patterns = {}

function patterns.find(text, pattern, at, plain)
  text, pattern, at = read_arguments("find", text, pattern, at)
  if plain or not find(string.match(pattern, "^%Z*"), "[$^*+?.([%%-]") then
    limits.charge((#text - at) * math.floor(#pattern / COMPARED_BYTES_PER_STEP))
    return find(text, pattern, at, true)
  end
  local compiled = compile(pattern, true)
  local start, ending, captures = search(compiled, text, at)
  if not start then return nil end
  return start, ending - 1, unpack(captures, 1, compiled.captures)
end

function patterns.match(text, pattern, at)
  text, pattern, at = read_arguments("match", text, pattern, at)
  local compiled = compile(pattern, true)
  local start, ending, captures = search(compiled, text, at)
  if not start then return nil end
  return captured(compiled, text, start, ending, captures)
end

function patterns.gmatch(text, pattern)
  text, pattern = read_arguments("gmatch", text, pattern)
  local compiled, at = compile(pattern, false), 1
  return function()
    local start, ending, captures = search(compiled, text, at)
    if not start then return end
    at = math.max(ending, start + 1)
    return captured(compiled, text, start, ending, captures)
  end
end

local function substitute(replacement, whole, ...)
  local result
  if type(replacement) == "function" then
    result = replacement(...)
  elseif type(replacement) == "table" then
    result = replacement[(...)]
  elseif not find(replacement, "%", 1, true) then
    return replacement
  else
    local captures = { [0] = whole, ... }
    result = string.gsub(replacement, "%%(.?)", function(escaped)
      if not find(escaped, "%d") then return escaped == "" and "\0" or escaped end
      return captures[tonumber(escaped)] or error("invalid capture index")
    end)
  end
  if result and type(result) ~= "string" and type(result) ~= "number" then
    error("invalid replacement value (a " .. type(result) .. ")")
  end
  return result or whole
end

function patterns.gsub(text, pattern, replacement, most)
  text, pattern = read_arguments("gsub", text, pattern)
  if type(replacement) ~= "function" and type(replacement) ~= "table" then
    replacement = checks.text(replacement, 3, "gsub")
  end
  most = checks.integer(most or math.huge, 4, "gsub")
  local compiled, pieces, count, at, copied_to = compile(pattern, true), {}, 0, 1, 1
  while count < most do
    local start, ending, captures = search(compiled, text, at)
    if not start then break end
    local whole = sub(text, start, ending - 1)
    count = count + 1
    pieces[count] = sub(text, copied_to, start - 1)
      .. substitute(replacement, whole, captured(compiled, text, start, ending, captures))
    at, copied_to = math.max(ending, start + 1), ending
    if compiled.anchored then break end
  end
  return table.concat(pieces) .. sub(text, copied_to), count
end

return patterns
