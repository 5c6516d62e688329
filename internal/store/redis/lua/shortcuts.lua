-- Two shortcuts for the commonest step: a plain exclusive holder releases, and the lock
-- goes to a plain exclusive waiter or to nobody. They store what step.lua would.
--
-- They exist because Lua builds every function of a script on every call, and the lock
-- stands idle while it does. So this file comes before all the functions, and uses none.

local holder = redis.call('GET', lock) -- the lock's value, or false while it is free

-- The successor is the sender's own next waiter, if it has one.
local successor, successor_ttl, successor_waited_us, successor_limit, successor_flags =
  unpack(ARGV, FIRST_CANDIDATE, FIRST_CANDIDATE + CANDIDATE_ARGS - 1)

local is_plain_release = holder == subject and verb == 'release' and options == '0' and queue
local has_plain_successor = candidate_count == 1 and successor_limit == '1' and successor_flags == '-'

if is_plain_release and (has_plain_successor or not successor) then
  local REPLY_RELEASED, REPLY_PASSED_TO_SUCCESSOR = 1, 2

  -- The first shortcut: no other locker waits.
  if redis.call('EXISTS', queue) == 0 then
    -- DEL comes first, so that a server that is out of memory allows the SET. The slot
    -- is not migrating, or Redis would have refused a script that names an absent queue.
    redis.call('DEL', lock)
    if not successor then return REPLY_RELEASED end
    local lease = tonumber(successor_ttl) < tonumber(ticket_ttl) and successor_ttl or ticket_ttl
    redis.call('SET', lock, successor, 'PX', lease)
    return REPLY_PASSED_TO_SUCCESSOR
  end

  -- The second shortcut: the oldest waiter is in another locker. A ticket starts with
  -- its position, in 16 digits, so the oldest sorts first as text.
  local fields = redis.call('HGETALL', queue)
  local oldest_channel, oldest_text
  for i = 1, #fields, 2 do
    local name, text = fields[i], fields[i + 1]
    if name == channel then
      oldest_text = nil -- the sender has a ticket, whose position only step.lua takes into account
      break
    end
    local is_older = not oldest_text or text < oldest_text
    if is_older and name ~= 'fence' then oldest_channel, oldest_text = name, text end
  end

  -- This matches only an exclusive ticket with no flags.
  local position, enqueued_at, expires_at, ticket_sent_at, ttl, value =
    string.match(oldest_text or '', '^(%d+) %d+ (%d+) (%d+) (%d+) (%d+) 1 %- (.*)')
  if position and value ~= subject then
    local clock = redis.call('TIME')
    local now_us = clock[1] * 1000000 + clock[2]
    local now = math.floor(now_us / 1000)
    local lease = math.min(tonumber(ttl), expires_at - now) -- not above 0 if the ticket has expired
    local successor_position = successor and now_us - successor_waited_us
    local ticket_is_next = not successor or tonumber(position) <= successor_position

    if lease > 0 and ticket_is_next then
      -- The successor's ticket goes in before the granted one comes out, so that HDEL
      -- does not delete a key that is still needed. See free in holders.lua.
      if successor then
        redis.call('PEXPIRE', queue, string.format('%.0f', math.max(redis.call('PTTL', queue), tonumber(ticket_ttl))))
        local head = string.format('%.0f %.0f %.0f %.0f %s %s 1 - ',
          successor_position, now_us, now, now + ticket_ttl, sent_at, successor_ttl)
        redis.call('HSET', queue, channel, head .. successor)
      end
      redis.call('HDEL', queue, oldest_channel)
      redis.call('SET', lock, value, 'PX', string.format('%.0f', lease))

      local reply = REPLY_RELEASED
      if successor then
        local held, retry_after, enqueued_index = 1, lease, 1
        reply = {held, value, retry_after, enqueued_index}
      end
      local grant = string.format('grant %s %.0f 0 %.0f ', ticket_sent_at, now - enqueued_at + lease, #lock) .. lock .. value
      local refused = type(redis.pcall('PUBLISH', oldest_channel, grant)) == 'table'
      if refused then return {'unsent', {oldest_channel, grant}, reply} end
      return reply
    end
  end
end
