-- Runs a library's code, which may do little but register its functions.

local checks = require("checks")
local environment = require("environment")
local frozen = require("frozen")
local limits = require("limits")
local redis = require("redis")

local MAX_STEPS = 5e7
local FLAGS = {
  ["no-writes"] = true, ["allow-oom"] = true, ["allow-stale"] = true,
  ["no-cluster"] = true, ["allow-cross-slot-keys"] = true,
}

local registered, taken -- only while a library loads

local function refuse(message)
  error({ err = "ERR " .. message })
end

local function as_text(value)
  local kind = type(value)
  return (kind == "string" or kind == "number") and value .. "" or nil
end

local function read_flags(list)
  if type(list) ~= "table" then
    refuse("flags argument to redis.register_function must be a table representing function flags")
  end
  local flags = {}
  for index, flag in ipairs(list) do
    flags[index] = string.lower(as_text(flag) or "")
    if not FLAGS[flags[index]] then refuse("unknown flag given") end
  end
  return table.concat(flags, " ")
end

local function read_named(arguments)
  if type(arguments) ~= "table" then
    refuse("calling redis.register_function with a single argument is only applicable to Lua "
      .. "table (representing named arguments).")
  end
  local given = { flags = "" }
  for key, value in next, frozen.readable(arguments) do
    key = as_text(key) or refuse("named argument key given to redis.register_function is not a string")
    key = string.lower(key)
    if key == "function_name" or key == "description" then
      given[key] = as_text(value)
        or refuse(key .. " argument given to redis.register_function must be a string")
    elseif key == "callback" then
      given.callback = type(value) == "function" and value
        or refuse("callback argument given to redis.register_function must be a function")
    elseif key == "flags" then
      given.flags = read_flags(value)
    else
      refuse("unknown argument given to redis.register_function")
    end
  end
  if not given.function_name then refuse("redis.register_function must get a function name argument") end
  if not given.callback then refuse("redis.register_function must get a callback argument") end
  return given
end

local function read_positional(name, callback)
  name = as_text(name) or refuse("first argument to redis.register_function must be a string")
  if type(callback) ~= "function" then
    refuse("second argument to redis.register_function must be a function")
  end
  return { function_name = name, callback = callback, flags = "" }
end

local library = { log = redis.library.log }
for name, level in pairs(redis.library) do
  if string.find(name, "^LOG_") then library[name] = level end
end

function library.register_function(...)
  if not registered then
    refuse("redis.register_function can only be called on FUNCTION LOAD command")
  end
  local read = ({ read_named, read_positional })[select("#", ...)]
    or refuse("wrong number of arguments to redis.register_function")
  local given = read(...)
  if not string.find(given.function_name, "^[A-Za-z0-9_]+$") then
    refuse("Library names can only contain letters, numbers, or underscores(_) and must be at "
      .. "least one character long")
  end
  if taken[given.function_name] then refuse("Function already exists in the library") end
  taken[given.function_name] = true
  registered[#registered + 1] = given
end

setmetatable(library, {
  __index = function(_, name) return redis.version_field(name) or environment.refuse_global(name) end,
})

local globals = { redis = frozen.new(library) }
setmetatable(globals, {
  __index = function(_, name) return environment.server_global(globals, name) end,
})

-- Gives a list of what was registered, or else the error.
return function(chunk)
  registered, taken, checks.source, checks.first_line = {}, {}, "user_function", 1
  environment.show_to_libraries(globals)
  local succeeded, problem = xpcall(function()
    limits.start(MAX_STEPS, "FUNCTION LOAD timeout")
    chunk()
    limits.stop()
  end, function(problem)
    limits.stop()
    return checks.locate(problem)
  end)
  limits.stop()
  environment.show_to_libraries(environment.globals)
  local functions = registered
  registered, taken = nil, nil
  return succeeded and functions or checks.describe(problem)
end
