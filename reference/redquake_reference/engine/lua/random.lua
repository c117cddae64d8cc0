-- math.random: POSIX's rand48, as in Redis, so that a seeded script draws the same numbers.

local checks = require("checks")
local host = require("host")

local HALF = 2 ^ 24 -- the 48 bits are kept in two halves, whose products a double holds exactly
local MULTIPLIER_HIGH, MULTIPLIER_LOW, INCREMENT = 0x5DE, 0xECE66D, 0xB
local LARGEST = 2 ^ 31 - 1

local random = {}
local high, low

function random.reset()
  high = nil
end

function random.randomseed(seed)
  local state = checks.integer(seed, 1, "randomseed") % 2 ^ 32 * 2 ^ 16 + 0x330E
  high, low = math.floor(state / HALF), state % HALF
end

local function fraction()
  if not high then random.randomseed(host.ask("seed")) end
  local sum = low * MULTIPLIER_LOW + INCREMENT
  high = (high * MULTIPLIER_LOW + low * MULTIPLIER_HIGH + math.floor(sum / HALF)) % HALF
  low = sum % HALF
  return math.floor((high * HALF + low) / 2 ^ 17) % LARGEST / LARGEST
end

function random.random(...)
  local count, drawn = select("#", ...), fraction()
  if count == 0 then return drawn end
  if count > 2 then error("wrong number of arguments") end
  local first = count == 2 and checks.integer((...), 1, "random") or 1
  local last = checks.integer(select(count, ...), count, "random")
  if first > last then checks.bad_argument(count, "random", "interval is empty") end
  return math.floor(drawn * (last - first + 1)) + first
end

return random
