-- Extends an exclusive lease. The reply is the lease left, or -1 if the value does not hold.
-- It never shortens a lease, so a late request does no harm. It names one key only, so
-- Redis runs it while a slot migrates.

local lock = KEYS[1]
local value = ARGV[1]
local ttl = tonumber(ARGV[2]) -- 0 only asks

local holds = redis.call('GET', lock) == value
if not holds or ttl == 0 then require_primary() end
if not holds then return -1 end
local lease_left = redis.call('PTTL', lock)
if ttl == 0 then return lease_left end

-- The extra millisecond makes this a write, so that a WAIT on this connection covers the lock.
lease_left = math.max(lease_left + 1, ttl)
if redis.call('PEXPIRE', lock, string.format('%.0f', lease_left)) == 0 then return -1 end
return lease_left
