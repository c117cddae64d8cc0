-- Read-only tables: empty stand-ins whose contents a script can see and never hold.

local REFUSAL = "Attempt to modify a readonly table"

local frozen = {}
local contents_of = {}

function frozen.new(contents)
  local stand_in = setmetatable({}, {
    __index = contents,
    __newindex = function() error(REFUSAL) end,
    __metatable = false,
  })
  contents_of[stand_in] = contents
  return stand_in
end

function frozen.readable(value)
  return contents_of[value] or value
end

function frozen.writable(value)
  if contents_of[value] then error(REFUSAL, 0) end
  return value
end

return frozen
