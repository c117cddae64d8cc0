-- Runs one compiled script, and gives its reply in RESP3.

local checks = require("checks")
local cjson = require("cjson")
local frozen = require("frozen")
local globals = require("environment").globals
local limits = require("limits")
local random = require("random")
local redis = require("redis")
local replies = require("replies")

local MAX_ERROR_BYTES = 64 * 1024

globals.redis = frozen.new(redis.library)

local function describe(problem)
  if type(problem) == "table" then
    local message = rawget(problem, "err")
    return type(message) == "string" and message or "ERR unknown error"
  end
  return "ERR " .. tostring(problem)
end

return function(script, sha, keys, arguments, as_valkey)
  globals.KEYS, globals.ARGV = keys, arguments
  globals.server = as_valkey and globals.redis or nil
  redis.reset()
  random.reset()
  cjson.reset()
  local line = 1
  local succeeded, result = xpcall(function()
    limits.start()
    local encoded = replies.encode(script(), redis.protocol)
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
  local message = string.match(string.sub(describe(result), 1, MAX_ERROR_BYTES), "^%Z*")
  return replies.line("-", message .. " script: " .. sha .. ", on @user_script:" .. line .. ".")
end
