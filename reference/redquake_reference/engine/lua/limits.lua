-- A script's time, counted in steps: Lua instructions, and what library calls charge.
--
-- One instruction can join or compare strings of any length, which no count can see. Only for
-- such scripts, the processor's time is a second limit.

local MAX_STEPS = 3e8
local MAX_CPU_S = 10
local STEPS_PER_TICK = 1000
local STEPS_PER_SECOND = 1e8

local sethook, clock, error = debug.sethook, os.clock, error

-- Each collection runs to its end. In small steps it falls behind a script that makes long strings.
collectgarbage("setstepmul", 0)

local limits = {}
local steps_allowed, steps_left, cpu_deadline_s, cause_of_death, too_long

-- Whatever catches errors for a script charges afterwards, so a killed script cannot go on.
function limits.kill(cause)
  cause_of_death, steps_left = cause_of_death or cause, -1
  error("Script killed: " .. cause_of_death, 0)
end

function limits.charge(steps)
  if steps > 0 then steps_left = steps_left - steps end
  if steps_left < 0 then limits.kill(too_long) end
end

function limits.tick()
  cpu_deadline_s = cpu_deadline_s or clock() + MAX_CPU_S
  limits.charge(clock() > cpu_deadline_s and math.huge or STEPS_PER_TICK)
end

function limits.watch(thread)
  limits.tick() -- the thread may end before its first one
  sethook(thread, limits.tick, "", STEPS_PER_TICK)
end

function limits.elapsed_s()
  return (steps_allowed - steps_left) / STEPS_PER_SECOND
end

function limits.start(max_steps, cause)
  steps_allowed, too_long = max_steps or MAX_STEPS, cause or "it ran for too long"
  steps_left, cpu_deadline_s, cause_of_death = steps_allowed, nil, nil
  sethook(limits.tick, "", STEPS_PER_TICK)
end

function limits.stop()
  sethook()
end

return limits
