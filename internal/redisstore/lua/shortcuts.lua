-- One step on one lock: drop a value, then serve the queue.
--
-- KEYS  lock, queue, group. While a slot migrates: the lock alone.
-- ARGV  subject, verb, channel, stamp, ticket life, options,
--       then for each waiter in the sender's line: value, ttl, waited, limit, flags.
--       The options are 0, or "<rest> <slack> <every> <gap>".
--
-- This part passes a plain exclusive lock to a plain exclusive waiter, with the
-- same result as the rest of the script. It exists because Lua builds all the
-- functions below on every call, and the lock stands idle while it does.

local lock, queue, group = KEYS[1], KEYS[2], KEYS[3]
local subject, verb, options = ARGV[1], ARGV[2] or 'release', ARGV[6] or '0'
local holder = redis.call('GET', lock)

if holder == subject and verb == 'release' and options == '0' and queue and
    (not ARGV[7] or ARGV[10] == '1' and ARGV[11] == '-' and not ARGV[12]) then
  local successor, life = ARGV[7], ARGV[5]
  if redis.call('EXISTS', queue) == 0 then
    -- A server that is out of memory lets a script go on once it has deleted. The
    -- slot is not migrating, or Redis would have refused a script with an absent key.
    redis.call('DEL', lock)
    if not successor then return 1 end
    redis.call('SET', lock, successor, 'PX', tonumber(ARGV[8]) < tonumber(life) and ARGV[8] or life)
    return 2
  end

  -- A ticket starts with its place, in 16 digits, so the oldest sorts first.
  local fields, channel, first = redis.call('HGETALL', queue), nil, nil
  for i = 1, #fields, 2 do
    if fields[i] == ARGV[3] then
      first = nil -- the sender has a ticket to be weighed
      break
    elseif fields[i] ~= 'fence' and (not first or fields[i + 1] < first) then
      channel, first = fields[i], fields[i + 1]
    end
  end
  local place, filed, expires, stamp, ttl, value = string.match(first or '', '^(%d+) %d+ (%d+) (%d+) (%d+) (%d+) 1 %- (.*)')
  local clock = place and value ~= subject and redis.call('TIME')
  if clock then
    local now_us = clock[1] * 1000000 + clock[2]
    local now = math.floor(now_us / 1000)
    local lease = math.min(tonumber(ttl), expires - now)
    if lease > 0 and (not successor or tonumber(place) <= now_us - ARGV[9]) then
      -- The successor's ticket goes in first, so that HDEL does not delete a key that is still needed.
      if successor then
        redis.call('PEXPIRE', queue, string.format('%.0f', math.max(redis.call('PTTL', queue), tonumber(life))))
        redis.call('HSET', queue, ARGV[3],
          string.format('%.0f %.0f %.0f %.0f %s %s 1 - ', now_us - ARGV[9], now_us, now, now + life, ARGV[4], ARGV[8]) .. successor)
      end
      redis.call('HDEL', queue, channel)
      redis.call('SET', lock, value, 'PX', string.format('%.0f', lease))
      local grant = string.format('grant %s %.0f 0 %.0f ', stamp, now - filed + lease, #lock) .. lock .. value
      local unsent = type(redis.pcall('PUBLISH', channel, grant)) == 'table' and {channel, grant}
      if not successor then return unsent and {'unsent', unsent, 1} or 1 end
      local reply = {1, value, lease, 1}
      return unsent and {'unsent', unsent, reply} or reply
    end
  end
end

