-- Releases several shared or limited holders of one lock, but never the last one. It grants
-- nothing: its caller follows it with one more release, by the step script, which does.
--
-- The reply has one character for each value: 1 if it was released, and 0 if it needs the
-- step script too. A short reply stands for zeros.

local lock, group = KEYS[1], KEYS[2]
local values = ARGV

local marker = redis.call('GET', lock)
if marker ~= SHARED_MARKER and marker ~= LIMITED_MARKER then return '' end

local released = {}
local members = redis.call('ZCARD', group)
for i, value in ipairs(values) do
  local expires_at = members > 1 and redis.call('ZSCORE', group, value)
  released[i] = '0'
  if expires_at and tonumber(expires_at) > now then
    members = members - redis.call('ZREM', group, value)
    released[i] = '1'
  end
end

local last_expires_at = redis.call('ZRANGE', group, -1, -1, 'WITHSCORES')[2] or now
local group_ttl = last_expires_at - now
if group_ttl > 0 then
  redis.call('PEXPIRE', group, int(group_ttl))
  redis.call('PEXPIRE', lock, int(group_ttl))
end
return table.concat(released)
