-- Raises an exclusive lease, and returns what is left of it or -1.
-- It names one key only, so that it passes while a slot migrates.
--
-- KEYS  lock
-- ARGV  value, ttl (0 only asks)

local held, ttl = redis.call('GET', KEYS[1]) == ARGV[1], tonumber(ARGV[2])
if not held or ttl == 0 then require_primary() end
if not held then return -1 end
local left = redis.call('PTTL', KEYS[1])
if ttl == 0 then return left end
-- Always a write, so that a WAIT on this connection covers the lock.
left = math.max(left + 1, ttl)
return redis.call('PEXPIRE', KEYS[1], string.format('%.0f', left)) == 1 and left or -1
