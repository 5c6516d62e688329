-- The tests put this before a script, so that it runs on their clock. The script
-- is unchanged, and each of its commands still goes to the server.
--
-- A key's real TTL encodes its expiry on the tests' clock: STRETCH real
-- milliseconds for each one since EPOCH. So no key expires by itself, and the
-- real time that a test takes is lost in the rounding. stores_test.go defines
-- these two, and the names of the keys CLOCK and LOG.

local server = redis
local test_us = tonumber(server.call('GET', CLOCK))
local test_ms = math.floor(test_us / 1000) - EPOCH

-- A TTL that is no positive integer stays as it is, for Redis to deal with.
local function stretched(ms)
  if not string.match(tostring(ms), '^[1-9]%d*$') then return ms end
  return string.format('%.0f', (test_ms + ms) * STRETCH)
end

local function on_test_clock(send)
  return function(...)
    local args = {...}
    local name = args[1]
    if name == 'TIME' then
      return {string.format('%.0f', math.floor(test_us / 1000000)), string.format('%.0f', test_us % 1000000)}
    elseif name == 'PUBLISH' then
      server.call('RPUSH', LOG, args[2] .. ' ' .. args[3])
    elseif name == 'PEXPIRE' then
      args[3] = stretched(args[3])
    elseif name == 'SET' and args[#args - 1] == 'PX' then
      args[#args] = stretched(args[#args])
    end
    local result = send(unpack(args))
    if name == 'PTTL' and result >= 0 then return math.ceil(result / STRETCH) - test_ms end
    return result
  end
end

local redis = {call = on_test_clock(server.call), pcall = on_test_clock(server.pcall)}

