-- The clock, and the formats of values, tickets and messages. Times and durations
-- are in milliseconds in every script, unless a name or a comment says otherwise.

-- A ticket's limit is SHARED, EXCLUSIVE, or the most holders of a limited lock.
local SHARED, EXCLUSIVE = 0, 1

-- While shared or limited holders have the lock, its value is one of these markers.
local SHARED_MARKER, LIMITED_MARKER = 'weblock:shared', 'weblock:limited'

-- The flags of a ticket, which wire.Flags describes. Only the first two are ever stored.
local FENCED, PLACEHOLDER = 'f', 'p'
local FULL_LEASE, NO_ENQUEUE, BARGING, NESTED = 'w', 'u', 'b', 'n'

local clock = redis.call('TIME') -- seconds, microseconds
local now_us = clock[1] * 1000000 + clock[2]
local now = math.floor(now_us / 1000)

-- int prints a whole number. Lua by itself keeps only 14 digits, and its integer
-- format overflows on a 32-bit server.
local function int(n)
  return string.format('%.0f', n)
end

-- min_hold_end returns when the minimum hold in a lock's value ends, or nil if the
-- value has none. Another client's value never has one, whatever it ends in.
local function min_hold_end(value)
  if string.sub(value, 1, 12) ~= 'locked:host=' then return nil end
  local ends_at = string.match(string.sub(value, -24), ':rest=(%d+)$')
  return ends_at and tonumber(ends_at)
end

local function has(ticket, flag)
  return string.find(ticket.flags, flag, 1, true) ~= nil
end

-- encode_ticket returns a ticket as the queue stores it:
--
--   position       when its waiter began to wait, in microseconds; the lowest is served first
--   next_position  the position that its locker keeps after a shared or limited grant
--   enqueued_at    when the ticket was last written
--   expires_at     when it stops counting, unless its locker writes it again
--   sent_at        the locker's own clock when it sent the request; kept as text
--   ttl            the lease that the waiter wants
--   limit, flags   see above
--   value          the waiter's value
local function encode_ticket(ticket)
  return string.format('%.0f %.0f %.0f %.0f %s %.0f %.0f %s ',
    ticket.position, ticket.next_position, ticket.enqueued_at, ticket.expires_at,
    ticket.sent_at, ticket.ttl, ticket.limit, ticket.flags) .. ticket.value
end

-- decode_ticket returns nil for a field of the queue that is not a ticket.
local function decode_ticket(channel, text)
  local _, head_length, position, next_position, enqueued_at, expires_at, sent_at, ttl, limit, flags =
    string.find(text, '^(%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%S+) ')
  return head_length and {
    channel = channel,
    position = tonumber(position),
    next_position = tonumber(next_position),
    enqueued_at = tonumber(enqueued_at),
    expires_at = tonumber(expires_at),
    sent_at = sent_at,
    ttl = tonumber(ttl),
    limit = tonumber(limit),
    flags = flags,
    value = string.sub(text, head_length + 1),
  }
end

-- Messages wait here until the script has made its last write, so that a script
-- that fails announces nothing.
local messages = {} -- channel, payload, channel, payload, ...

-- notify adds a message about the lock. Only a grant has the last three arguments.
local function notify(channel, kind, value, sent_at, lease, fencing_token)
  local lock = KEYS[1]
  local head = string.format('%s %s %.0f %.0f %.0f ', kind, sent_at or '0', lease or 0, fencing_token or 0, #lock)
  messages[#messages + 1] = channel
  messages[#messages + 1] = head .. lock .. value
end

-- publish_and_reply publishes the messages, and returns what the script is to return.
-- Redis refuses to publish if an ACL forbids the channel, or if channels are sharded
-- and this one is in another slot. Such messages go back with the reply, and the
-- caller publishes them (unsent.go).
local function publish_and_reply(reply)
  local unsent
  for i = 1, #messages, 2 do
    local channel, payload = messages[i], messages[i + 1]
    local refused = type(redis.pcall('PUBLISH', channel, payload)) == 'table'
    if refused then
      unsent = unsent or {}
      unsent[#unsent + 1] = channel
      unsent[#unsent + 1] = payload
    end
  end
  if unsent then return {'unsent', unsent, reply} end
  return reply
end
