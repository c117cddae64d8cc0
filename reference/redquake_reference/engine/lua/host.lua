-- Asks Python for a service, by name.

local limits = require("limits")

local STEPS_PER_REQUEST = 100

local host = {}
local serve, mailbox

function host.connect(python_function, shared_table)
  serve, mailbox = python_function, shared_table
end

function host.ask(name, ...)
  limits.charge(STEPS_PER_REQUEST)
  local ran, served = pcall(serve, name, ...)
  if not (ran and served) then limits.kill("its request to the server failed") end
  local answer = mailbox[1]
  mailbox[1] = false
  return answer
end

return host
