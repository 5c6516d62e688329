-- One server's vote in a quorum: stores the value, unless the lock has another.
-- Returns {1, '', 0}, or {0, the holder, the ms that the holder has left}.
--
-- A refused caller leaves a ticket. On a quorum a ticket is never granted the
-- lock. It only asks for a message when the lock is released.

local lock, queue = KEYS[1], KEYS[2]
local value = ARGV[1]
local ttl_ms = tonumber(ARGV[2])
local channel = ARGV[3] -- of the caller's locker
local ticket_ttl_ms = tonumber(ARGV[4]) -- 0 leaves no ticket
local waited_us = tonumber(ARGV[5])

local function extend_to(key, ms)
  redis.call('PEXPIRE', key, int(math.max(redis.call('PTTL', key), ms)))
end

local holder = redis.call('GET', lock)
if not holder then
  redis.call('SET', lock, value, 'PX', int(ttl_ms))
  redis.call('HDEL', queue, channel)
  return {1, '', 0}
end
if holder == value then
  -- The vote was sent twice, or this server missed an extension.
  extend_to(lock, ttl_ms)
  return {1, '', 0}
end

if ticket_ttl_ms > 0 then
  redis.call('HSET', queue, channel, encode_ticket({
    position = math.max(now_us - waited_us, 0), next_position = 0, enqueued_at = now,
    expires_at = now + ticket_ttl_ms, sent_at = '0', ttl = ttl_ms, limit = EXCLUSIVE, flags = '-', value = value,
  }))
  extend_to(queue, ticket_ttl_ms)
else
  require_primary()
end
return {0, holder, redis.call('PTTL', lock)}
