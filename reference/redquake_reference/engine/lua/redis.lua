-- The `redis` library.

local host = require("host")
local limits = require("limits")
local replies = require("replies")

local STEPS_PER_COMMAND = 400
local BYTES_PER_STEP = 16

local library = {
  LOG_DEBUG = 0, LOG_VERBOSE = 1, LOG_NOTICE = 2, LOG_WARNING = 3,
  REPL_NONE = 0, REPL_AOF = 1, REPL_SLAVE = 2, REPL_REPLICA = 2, REPL_ALL = 3,
}
local redis = { library = library }

-- Such as REDIS_VERSION.
function redis.version_field(name)
  return type(name) == "string" and host.ask("version_field", name) or nil
end

setmetatable(library, { __index = function(_, name) return redis.version_field(name) end })

function redis.reset()
  redis.protocol = 2
end

local function failure(message)
  return { err = "ERR " .. message }
end

local function problem_with_words(...)
  local words = { ... }
  if select("#", ...) == 0 then
    return failure("Please specify at least one argument for this redis lib call")
  end
  for index = 1, select("#", ...) do
    local kind = type(words[index])
    if kind ~= "string" and kind ~= "number" then
      return failure("Lua redis lib command arguments must be strings or integers")
    end
  end
end

local function as_words(...)
  local words = { ... }
  for index, word in ipairs(words) do
    if type(word) == "string" then
      limits.charge(#word / BYTES_PER_STEP)
    elseif word == 0 and 1 / word < 0 then
      words[index] = host.ask("negative_zero") -- Python would be given the integer 0
    end
  end
  return unpack(words)
end

function library.pcall(...)
  local problem = problem_with_words(...)
  if problem then return problem end
  local data = host.ask("call", redis.protocol, as_words(...))
  limits.charge(STEPS_PER_COMMAND + #data / BYTES_PER_STEP)
  return replies.decode(data)
end

function library.call(...)
  local reply = library.pcall(...)
  if type(reply) == "table" and reply.err then error(reply) end
  return reply
end

function library.acl_check_cmd(...)
  local problem = problem_with_words(...)
  if problem then error(problem) end
  local answer = host.ask("is_permitted", as_words(...))
  if type(answer) == "string" then error(failure(answer)) end
  return answer
end

local function problem_with_text(...)
  if select("#", ...) ~= 1 or type((...)) ~= "string" then
    return failure("wrong number or type of arguments")
  end
end

function library.status_reply(...)
  return problem_with_text(...) or { ok = (...) }
end

function library.error_reply(...)
  local problem = problem_with_text(...)
  if problem then return problem end
  local message = string.match((...), "^%-?(%Z*)")
  local code, text = string.match(message, "^([^ ]* )(.*)")
  text = string.match(text or message, "^[\r\n]*(.*)")
  return { err = (code or "ERR ") .. (string.match(text, "^.*[^\r\n]") or "") }
end

function library.sha1hex(...)
  if select("#", ...) ~= 1 then error(failure("wrong number of arguments")) end
  local kind = type((...))
  return host.ask("sha1hex", as_words((kind == "string" or kind == "number") and ... .. "" or ""))
end

local function whole(value)
  return (math.modf(tonumber(value) or 0))
end

function library.setresp(...)
  if select("#", ...) ~= 1 then error(failure("redis.setresp() requires one argument.")) end
  local version = whole(...)
  if version ~= 2 and version ~= 3 then error(failure("RESP version must be 2 or 3.")) end
  redis.protocol = version
end

function library.log(level, ...)
  if select("#", ...) == 0 then error(failure("redis.log() requires two arguments or more.")) end
  if not tonumber(level) then error(failure("First argument must be a number (log level).")) end
  level = whole(level)
  if not (level >= library.LOG_DEBUG and level <= library.LOG_WARNING) then
    local kind = host.ask("has", "ERROR_NAMES_THE_LOG_LEVEL") and "log" or "debug"
    error(failure("Invalid " .. kind .. " level."))
  end
  local words = {}
  for _, word in ipairs({ ... }) do
    if type(word) == "string" or type(word) == "number" then words[#words + 1] = word end
  end
  host.ask("log", level, as_words(table.concat(words, " ")))
end

-- Every write is an effect, so the choice is only checked.
function library.set_repl(...)
  if select("#", ...) ~= 1 then error(failure("redis.set_repl() requires one argument.")) end
  if whole(...) < library.REPL_NONE or whole(...) > library.REPL_ALL then
    error(failure("Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE."))
  end
end

-- Functions lack these. The last two are as in Redis while no debugger is attached.
redis.library_of_scripts = setmetatable({
  replicate_commands = function() return true end,
  breakpoint = function() return false end,
  debug = function() end,
}, getmetatable(library))
for name, member in pairs(library) do redis.library_of_scripts[name] = member end

return redis
