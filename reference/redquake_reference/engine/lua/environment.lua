-- The globals of a script. Lua's own functions are here by name, or behind a guard where they
-- could write to what is shared, hide from the limits, or run for long in one call.

local checks = require("checks")
local frozen = require("frozen")
local host = require("host")
local limits = require("limits")
local patterns = require("patterns")
local random = require("random")

local BYTECODE_MARK = 27
local MAX_INDEX = 2 ^ 30
local BYTES_PER_STEP = 4

local globals = {}
local environment = { globals = globals }

local function pick(library, names, own)
  for name in string.gmatch(names, "%S+") do own[name] = library[name] end
  return own
end

local function charged_by_length(make_text)
  return function(...)
    local text = make_text(...)
    limits.charge(#text / BYTES_PER_STEP)
    return text
  end
end

function environment.load(source, name)
  if string.byte(source) == BYTECODE_MARK then return nil, "attempt to load a binary chunk" end
  local chunk, problem = loadstring(source, name)
  return chunk and setfenv(chunk, globals._G), problem
end

-- A library sees few globals while it loads, and all of them once a function of it is called.
local library_view = { __index = globals }
local library_globals = frozen.new(setmetatable({}, library_view))

function environment.show_to_libraries(shown)
  library_view.__index = shown
end

function environment.load_library(source)
  local chunk, problem = environment.load(source, "@user_function")
  return chunk and setfenv(chunk, library_globals), problem
end

-- Base functions

pick(_G, "_VERSION assert error gcinfo getmetatable ipairs rawequal select", globals)
pick(_G, "tonumber tostring type", globals)

-- Lua 5.1 overflows on a wide enough range, and crashes.
function globals.unpack(t, first, last)
  first = checks.integer(first or 1, 2, "unpack")
  last = checks.integer(last or #checks.of_type("table", t, 1, "unpack"), 3, "unpack")
  if not (math.abs(first) < MAX_INDEX and math.abs(last) < MAX_INDEX) then
    error("too many results to unpack")
  end
  return unpack(t, first, last)
end

function globals.next(t, key) return next(frozen.readable(t), key) end
function globals.rawget(t, key) return rawget(frozen.readable(t), key) end
function globals.rawset(t, key, value) return rawset(frozen.writable(t), key, value) end
function globals.setmetatable(t, ...) return setmetatable(frozen.writable(t), ...) end

function globals.pairs(t)
  if rawequal(frozen.readable(t), t) then return pairs(t) end
  return globals.next, t, nil
end

function globals.collectgarbage(option)
  if option == "count" then return collectgarbage("count") end
  if option == nil or option == "collect" then
    limits.tick()
    collectgarbage()
  end
  return 0
end

function globals.loadstring(source, name)
  source = checks.text(source, 1, "loadstring")
  limits.charge(#source)
  local chunk, problem = environment.load(source, name)
  if chunk then return chunk end
  return nil, problem
end

function globals.load(read, name)
  local pieces = {}
  for piece in checks.of_type("function", read, 1, "load") do
    if piece == "" then break end
    pieces[#pieces + 1] = piece
  end
  return globals.loadstring(table.concat(pieces), name or "=(load)")
end

-- Catching errors

local function counted(succeeded, ...)
  if not succeeded then limits.tick() end -- what failed may have been the tick itself
  return succeeded, ...
end

local function attempt(action, ...)
  local count, arguments = select("#", ...), { ... }
  return counted(xpcall(function() return action(unpack(arguments, 1, count)) end, checks.locate))
end

local function handled(handler, succeeded, ...)
  if succeeded then return true, ... end
  return false, (select(2, attempt(handler, (...))))
end

local function error_text(problem)
  return type(problem) == "table" and type(problem.err) == "string" and problem.err or problem
end

function globals.pcall(...) return handled(error_text, attempt(...)) end

-- The handler runs after the stack unwinds: inside a tick, Lua would not count its steps.
function globals.xpcall(action, handler) return handled(handler, attempt(action)) end

local coroutines = pick(coroutine, "running status yield", {})

function coroutines.create(body)
  local thread = coroutine.create(body)
  limits.watch(thread)
  return thread
end

function coroutines.resume(...) return counted(coroutine.resume(...)) end

local function rethrown(succeeded, ...)
  if not succeeded then error((...), 0) end
  return ...
end

function coroutines.wrap(body)
  local thread = coroutines.create(body)
  return function(...) return rethrown(coroutines.resume(thread, ...)) end
end

-- Strings

local strings = pick(string, "byte char dump len sub", {})
for name, make_text in pairs(pick(string, "format lower reverse upper", {})) do
  strings[name] = charged_by_length(make_text)
end
pick(patterns, "find gmatch gsub match", strings)
strings.gfind = patterns.gmatch

function strings.rep(text, count)
  count = checks.integer(count, 2, "rep")
  if not (count > 0) then return "" end
  limits.charge(count * math.max(1, #checks.text(text, 1, "rep") / BYTES_PER_STEP))
  return string.rep(text, count)
end

-- Tables

local tables = pick(table, "foreach getn maxn", { concat = charged_by_length(table.concat) })

local function charge_for_shifting(t, position, name)
  position = checks.integer(position, 2, name)
  if not (math.abs(position) < MAX_INDEX) then checks.bad_argument(2, name, "out of bounds") end
  limits.charge((#checks.of_type("table", t, 1, name) - position) / 4)
end

function tables.insert(t, ...)
  if select("#", ...) > 1 then charge_for_shifting(t, (...), "insert") end
  table.insert(frozen.writable(t), ...)
end

function tables.remove(t, position)
  if position ~= nil then charge_for_shifting(t, position, "remove") end
  return table.remove(t, position)
end

-- Comparisons that run in Lua are counted.
function tables.sort(t, before)
  table.sort(t, function(a, b)
    if before then return before(a, b) end
    return a < b
  end)
end

function tables.foreachi(t, visit)
  for index = 1, #t do
    local result = visit(index, t[index])
    if result ~= nil then return result end
  end
end

-- Libraries

local maths = { random = random.random, randomseed = random.randomseed }
pick(math, "abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp huge ldexp log", maths)
pick(math, "log10 max min mod modf pi pow rad sin sinh sqrt tan tanh", maths)

for name, library in pairs({
  _G = globals,
  bit = require("bit"),
  cjson = require("cjson").library,
  cmsgpack = require("cmsgpack"),
  coroutine = coroutines,
  math = maths,
  string = strings,
  struct = require("struct"),
  table = tables,
}) do
  globals[name] = frozen.new(library)
end

-- What only some versions have

local clock_was_read

local system = frozen.new({
  clock = function()
    if not clock_was_read then host.ask("unspecified") end
    clock_was_read = true
    return limits.elapsed_s()
  end,
})

local has_os

function environment.reset()
  clock_was_read, has_os = false, nil
end

function environment.refuse_global(name)
  error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'")
end

function environment.server_global(among, name)
  if name == "server" and host.ask("has", "SCRIPTS_HAVE_SERVER_GLOBAL") then return among.redis end
  environment.refuse_global(name)
end

setmetatable(globals, {
  __index = function(_, name)
    has_os = has_os or name == "os" and host.ask("has", "SCRIPTS_HAVE_A_CLOCK")
    return name == "os" and has_os and system or environment.server_global(globals, name)
  end,
})

local string_metatable = getmetatable("")
string_metatable.__index = strings
string_metatable.__metatable = frozen.new({ __index = globals.string })

return environment
