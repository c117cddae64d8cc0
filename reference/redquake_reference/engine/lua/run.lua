-- Runs one compiled script or function, and gives its reply in RESP3.

local checks = require("checks")
local cjson = require("cjson")
local environment = require("environment")
local frozen = require("frozen")
local limits = require("limits")
local random = require("random")
local redis = require("redis")
local replies = require("replies")

local globals = environment.globals
local redis_of_scripts = frozen.new(redis.library_of_scripts)
local redis_of_functions = frozen.new(redis.library)

return function(script, name, keys, arguments, is_function)
  local inputs = {}
  if is_function then
    globals.redis, checks.source, inputs = redis_of_functions, "user_function", { keys, arguments }
  else
    globals.redis, checks.source = redis_of_scripts, "user_script"
    globals.KEYS, globals.ARGV = keys, arguments
  end
  checks.first_line = math.max(1, debug.getinfo(script, "S").linedefined)
  environment.reset()
  redis.reset()
  random.reset()
  cjson.reset()
  local line = 1
  local succeeded, result = xpcall(function()
    limits.start()
    local encoded = replies.encode(script(unpack(inputs)), redis.protocol)
    limits.stop()
    return encoded
  end, function(problem)
    limits.stop()
    line = checks.script_line()
    return checks.locate(problem)
  end)
  limits.stop()
  globals.KEYS, globals.ARGV = nil, nil
  if succeeded then return result end
  if result == "not enough memory" then collectgarbage() end
  local place = " script: " .. name .. ", on @" .. checks.source .. ":" .. line .. "."
  return replies.line("-", checks.describe(result) .. place)
end
