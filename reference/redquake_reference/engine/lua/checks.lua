-- Errors as Lua's own library words them, placed at the script's line and not at ours.

local MAX_FRAMES = 250
local MAX_ERROR_BYTES = 64 * 1024

-- Of the code that is running. A library's is "user_function".
local checks = { source = "user_script", first_line = 1 }

function checks.script_line()
  for level = 2, MAX_FRAMES do
    local frame = debug.getinfo(level, "Sl")
    if not frame then break end
    if frame.source == "@" .. checks.source then return frame.currentline end
  end
  return checks.first_line -- a tail call has taken the script's frame
end

-- A message handler.
function checks.locate(problem)
  local message = type(problem) == "string" and string.match(problem, "^library:%d+: (.*)")
  return message and checks.source .. ":" .. checks.script_line() .. ": " .. message or problem
end

-- What was thrown, as the text of an error reply.
function checks.describe(problem)
  local message = "ERR " .. tostring(type(problem) == "table" and "unknown error" or problem)
  if type(problem) == "table" and type(rawget(problem, "err")) == "string" then
    message = problem.err
  end
  return string.match(string.sub(message, 1, MAX_ERROR_BYTES), "^%Z*")
end

function checks.bad_argument(position, name, reason)
  error(string.format("bad argument #%d to '%s' (%s)", position, name, reason))
end

function checks.of_type(kind, value, position, name)
  if type(value) ~= kind then
    checks.bad_argument(position, name, kind .. " expected, got " .. type(value))
  end
  return value
end

function checks.number(value, position, name)
  return tonumber(value) or checks.of_type("number", value, position, name)
end

function checks.integer(value, position, name)
  return (math.modf(checks.number(value, position, name)))
end

function checks.text(value, position, name)
  if type(value) == "number" then return tostring(value) end
  return checks.of_type("string", value, position, name)
end

return checks
