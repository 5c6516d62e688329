-- One step on one lock: drop a value, then serve the queue.
--
-- KEYS  lock, queue, group. While a slot migrates: the lock alone.
-- ARGV  subject, verb, channel, stamp, ticket life, rest,
--       then for each waiter in the sender's line: value, ttl, waited, limit, flags.
--
-- This part answers the two commonest releases before anything is set up.

local lock, queue, group = KEYS[1], KEYS[2], KEYS[3]
local subject, verb = ARGV[1], ARGV[2] or 'release'
local holder = redis.call('GET', lock)

if holder == subject and verb == 'release' and queue and redis.call('EXISTS', queue) == 0 then
  if not ARGV[7] then
    return redis.call('DEL', lock)
  end
  if ARGV[10] == '1' and ARGV[11] == '-' then
    local ttl, life = ARGV[8], ARGV[5]
    -- A server that is out of memory lets a script go on once it has deleted.
    redis.call('DEL', lock)
    redis.call('SET', lock, ARGV[7], 'PX', tonumber(ttl) < tonumber(life) and ttl or life)
    return 2
  end
end

