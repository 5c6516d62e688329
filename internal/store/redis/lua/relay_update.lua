-- Extends the lease of a relay chain, and stores the chain's present holder.
--
-- The reply is -1 if the chain does not hold the lock. Otherwise it is {the lease left,
-- how many microseconds the oldest ticket of another locker has waited, or 0}. The
-- sender needs that wait to know when to stop relaying. Without the queue, the reply
-- is just the lease left.

local lock = KEYS[1]
local queue = KEYS[2] -- absent while a slot migrates
local value = ARGV[1]
local ttl = tonumber(ARGV[2]) -- 0 leaves the lease as it is
local own_channel = ARGV[3]

local chain, passes = relay_chain_of(value)
local stored_chain, stored_passes = relay_chain_of(redis.call('GET', lock))
if not chain or stored_chain ~= chain then
  require_primary()
  return -1
end

local lease_left = math.max(redis.call('PTTL', lock), ttl, 1)
-- PEXPIRE comes first, because a server that is out of memory refuses SET as a script's first write.
redis.call('PEXPIRE', lock, string.format('%.0f', lease_left))
-- Updates can arrive out of order, and a late one must not bring back an earlier holder.
if tonumber(passes) > tonumber(stored_passes) then
  redis.call('SET', lock, value, 'PX', string.format('%.0f', lease_left))
end
if not queue then return lease_left end

local fields = redis.call('HGETALL', queue)
if not fields[1] then return {lease_left, 0} end
local clock = redis.call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local oldest_position = now_us
for i = 1, #fields, 2 do
  local channel, text = fields[i], fields[i + 1]
  local position, expires_at = string.match(text, '^(%d+) %d+ %d+ (%d+) ')
  local is_live_ticket = position and expires_at * 1000 > now_us
  if is_live_ticket and channel ~= own_channel then
    oldest_position = math.min(oldest_position, tonumber(position))
  end
end
return {lease_left, now_us - oldest_position}
