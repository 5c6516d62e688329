-- The clock, and the formats of values, tickets and messages.

local SHARED, LIMITED = 'weblock:shared', 'weblock:limited'

local clock = redis.call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local now = math.floor(now_us / 1000)

-- int prints a whole number. Lua by itself keeps only 14 digits, and its integer
-- format overflows on a 32-bit server.
local function int(n)
  return string.format('%.0f', n)
end

-- rest_end returns when a value under a minimum hold stops counting, or nil.
local function rest_end(value)
  local ends = string.sub(value, 1, 12) == 'locked:host=' and string.match(string.sub(value, -24), ':rest=(%d+)$')
  return ends and tonumber(ends) or nil
end

local function has(ticket, flag)
  return string.find(ticket.flags, flag, 1, true) ~= nil
end

local function encode(t)
  return string.format('%.0f %.0f %.0f %.0f %s %.0f %.0f %s ',
    t.place, t.behind, t.filed, t.expires, t.stamp, t.ttl, t.limit, t.flags) .. t.value
end

-- decode returns nil for a field that is no ticket.
local function decode(channel, text)
  local _, last, place, behind, filed, expires, stamp, ttl, limit, flags =
    string.find(text, '^(%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%S+) ')
  return last and {
    channel = channel, place = tonumber(place), behind = tonumber(behind),
    filed = tonumber(filed), expires = tonumber(expires), stamp = stamp,
    ttl = tonumber(ttl), limit = tonumber(limit), flags = flags, value = string.sub(text, last + 1),
  }
end

-- Messages wait until the script has made its last write, so that a script that
-- fails announces nothing.
local messages = {} -- channel, message, channel, message, ...

local function publish(channel, message)
  messages[#messages + 1] = channel
  messages[#messages + 1] = message
end

-- with_unsent publishes the messages and returns the script's reply. A script may
-- not publish where channels are sharded and it must keep to one slot. Such
-- messages go back with the reply, for the caller to send.
local function with_unsent(reply)
  local unsent
  for i = 1, #messages, 2 do
    if type(redis.pcall('PUBLISH', messages[i], messages[i + 1])) == 'table' then
      unsent = unsent or {}
      unsent[#unsent + 1] = messages[i]
      unsent[#unsent + 1] = messages[i + 1]
    end
  end
  return unsent and {'unsent', unsent, reply} or reply
end

local function notify(channel, kind, value, stamp, lease, fence)
  local head = string.format('%s %s %.0f %.0f %.0f ', kind, stamp or '0', lease or 0, fence or 0, #KEYS[1])
  publish(channel, head .. KEYS[1] .. value)
end

