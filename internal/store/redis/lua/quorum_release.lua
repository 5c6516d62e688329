-- Removes one server's vote in a quorum. Returns 1 if the lock had the value, or 0.
--
--   action   wakes waiters   channel, unless it is ''
--   undo     no              is not used
--   release  yes             has its ticket withdrawn, since nobody waits in that locker
--   evict    yes             is told that its holder was evicted

local lock, queue = KEYS[1], KEYS[2]
local value = ARGV[1]
local action = ARGV[2]
local channel = ARGV[3]
local min_hold_ms = tonumber(ARGV[4]) -- how long the key stays taken

local withdrawn = action == 'release' and channel or ''

if redis.call('GET', lock) ~= value then
  if withdrawn ~= '' then redis.call('HDEL', queue, withdrawn) end
  require_primary()
  return 0
end

-- Each key is written once, and not touched again. While a slot migrates, Redis
-- stops a script that names a key which it has deleted, and keeps the earlier writes.
-- The queue goes first, because a full server allows a SET only after another write.
local tickets = {}
if action ~= 'undo' then
  tickets = redis.call('HGETALL', queue) -- HKEYS would be one more command for an ACL to allow
  redis.call('DEL', queue) -- a waiter that is refused again leaves a new ticket
end
if min_hold_ms > 0 then
  redis.call('SET', lock, value .. ':rest=' .. int(now + min_hold_ms), 'PX', int(min_hold_ms))
else
  redis.call('DEL', lock)
end

if action == 'evict' and channel ~= '' then notify(channel, 'evicted', value) end
for i = 1, #tickets, 2 do
  if tickets[i] ~= withdrawn then notify(tickets[i], 'changed', '') end
end
return publish_and_reply(1)
