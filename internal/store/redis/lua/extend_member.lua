-- Extends a shared or limited lease. It follows the rules of extend.lua, and replies as that does.

local lock, group = KEYS[1], KEYS[2]
local value = ARGV[1]
local ttl = tonumber(ARGV[2]) -- 0 only asks

local marker = redis.call('GET', lock)
local has_marker = marker == SHARED_MARKER or marker == LIMITED_MARKER
local expires_at = has_marker and redis.call('ZSCORE', group, value)
local lease_left = expires_at and expires_at - now or 0
if lease_left <= 0 or ttl == 0 then require_primary() end
if lease_left <= 0 then return -1 end
if ttl == 0 then return lease_left end

lease_left = math.max(lease_left + 1, ttl)
local last_expires_at = redis.call('ZRANGE', group, -1, -1, 'WITHSCORES')[2]
local group_ttl = int(math.max(lease_left, last_expires_at - now))
-- PEXPIRE comes first, because a server that is out of memory refuses ZADD as a script's first write.
redis.call('PEXPIRE', lock, group_ttl)
redis.call('PEXPIRE', group, group_ttl)
redis.call('ZADD', group, 'XX', int(now + lease_left), value)
return lease_left
