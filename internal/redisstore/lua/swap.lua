-- Raises the lease of a relay run, and stores the run's present holder unless a
-- later swap has got here first. The reply is -1 if the run does not hold.
-- Otherwise it is the lease left, and for how many microseconds the oldest ticket
-- of another locker has waited, or 0. Without the queue it is the lease alone.
--
-- KEYS  lock, queue. While a slot migrates: the lock alone.
-- ARGV  value, ttl (0 only asks), channel

local lock, queue, value = KEYS[1], KEYS[2], ARGV[1]
local run, passes = run_of(value)
local stored_run, stored_passes = run_of(redis.call('GET', lock))
if not run or stored_run ~= run then
  require_primary()
  return -1
end

local left = math.max(redis.call('PTTL', lock), tonumber(ARGV[2]), 1)
-- PEXPIRE comes first because a server that is out of memory refuses a leading SET.
redis.call('PEXPIRE', lock, string.format('%.0f', left))
if tonumber(passes) > tonumber(stored_passes) then redis.call('SET', lock, value, 'PX', string.format('%.0f', left)) end
if not queue then return left end

local fields = redis.call('HGETALL', queue)
if not fields[1] then return {left, 0} end
local clock = redis.call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local oldest = now_us
for i = 1, #fields, 2 do
  local place, expires = string.match(fields[i + 1], '^(%d+) %d+ %d+ (%d+) ')
  if place and fields[i] ~= ARGV[3] and expires * 1000 > now_us then oldest = math.min(oldest, tonumber(place)) end
end
return {left, now_us - oldest}
