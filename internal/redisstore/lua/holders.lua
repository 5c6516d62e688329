-- Who has the lock. An exclusive holder is the lock's value. Shared and limited
-- holders are members of the group, scored by when each expires, and the lock
-- holds a marker for as long as the last of them.

local members = 0     -- the size of the group
local regrouped       -- whether the group's expiry must be set again
local seated          -- whether anybody has been seated
local foreign_turn    -- whether to admit nobody, so that other clients get a chance
local rest_ends       -- when a minimum hold stops keeping the key taken
local stale_lock      -- whether Redis still has the value of a holder that has gone
local stale_group     -- whether Redis still has the last member of a group that has gone

local function grouped()
  return holder == SHARED or holder == LIMITED
end

-- free deletes nothing yet. While a slot migrates, Redis aborts a script that touches
-- a key after deleting it, and the delete stands. So the next holder overwrites the
-- key, and delete_stale removes it only if there is none.
local function free()
  stale_lock, stale_group = true, members > 0
  holder, rest_ends, members = false, nil, 0
end

local function delete_stale()
  if stale_lock and stale_group then
    redis.call('DEL', lock, group)
  elseif stale_lock or stale_group then
    redis.call('DEL', stale_lock and lock or group)
  end
end

-- set_holder stores the lock's value. A server that is out of memory refuses SET as a
-- script's first write, but allows it after PEXPIRE. That lets a lock pass from one
-- holder to the next there, while a free lock is not granted.
local function set_holder(value, ms)
  local replaces = stale_lock
  holder, stale_lock = value, false
  if replaces then
    local refusal = redis.pcall('SET', lock, value, 'PX', int(ms))
    if type(refusal) ~= 'table' or not refusal.err then return end
    if string.find(refusal.err, 'OOM', 1, true) then redis.call('PEXPIRE', lock, int(ms)) end
  end
  redis.call('SET', lock, value, 'PX', int(ms))
end

-- drop_expired removes holders whose time is up, and returns whether there were any.
local function drop_expired()
  local expired
  if grouped() and group then
    local size = redis.call('ZCARD', group) -- first, since the removal may delete the key
    members = size - redis.call('ZREMRANGEBYSCORE', group, '-inf', int(now))
    expired = members < size
  elseif holder then
    rest_ends = rest_end(holder)
    expired = rest_ends and rest_ends <= now
  end
  -- A marker with no group stands: its members may be under another prefix.
  if expired and members == 0 then free() end
  return expired
end

-- lease_of returns the milliseconds that value has left, or nil.
local function lease_of(value)
  if holder == value then return math.max(redis.call('PTTL', lock), 0) end
  local expires = members > 0 and redis.call('ZSCORE', group, value)
  return expires and expires - now or nil
end

-- has_room reports whether the ticket can hold together with the present holders.
local function has_room(ticket)
  if not holder then return true end
  if members == 0 then return false end
  if ticket.limit == 0 then return holder == SHARED end
  return ticket.limit > 1 and holder == LIMITED and members < ticket.limit
end

local function admits(ticket)
  return not foreign_turn and has_room(ticket)
end

-- start_group makes the ticket the only member of a new group. The group's key may
-- still have members: the last of the group before, or those whose marker was lost.
local function start_group(ticket, ms)
  local former = redis.pcall('ZRANGE', group, 0, -1)
  if former.err then
    -- The ACL may allow this locker only exclusive locks. Its release still counts.
    stale_group = false
    delete_stale()
    redis.call('ZRANGE', group, 0, -1) -- raises the error in the server's own form
  end
  set_holder(ticket.limit == 0 and SHARED or LIMITED, ms)
  redis.call('ZADD', group, int(now + ms), ticket.value)
  for _, value in ipairs(former) do
    if value ~= ticket.value then redis.call('ZREM', group, value) end
  end
  members, stale_group = 1, false
end

-- seat makes the ticket a holder for ms, or raises its lease to that.
local function seat(ticket, ms)
  seated = true
  if ticket.limit == 1 then return set_holder(ticket.value, ms) end
  regrouped = true
  if not holder then return start_group(ticket, ms) end
  members = members + redis.call('ZADD', group, 'GT', int(now + ms), ticket.value)
end

-- unseat reports whether value was a holder.
local function unseat(value)
  if members > 1 then
    if redis.call('ZREM', group, value) == 0 then return false end
    members, regrouped = members - 1, true
    return true
  end
  if members == 1 then -- ZREM would delete the key
    if not redis.call('ZSCORE', group, value) then return false end
  elseif holder ~= value or grouped() and not group then
    return false
  end
  free()
  return true
end

-- The value changes, so that no late release or renewal can touch the rest.
local function rest(value, ms)
  rest_ends = now + ms
  set_holder(value .. ':rest=' .. int(rest_ends), ms)
end

local function save_holders()
  delete_stale()
  if regrouped and members > 0 then
    local left = int(redis.call('ZRANGE', group, -1, -1, 'WITHSCORES')[2] - now)
    redis.call('PEXPIRE', group, left)
    redis.call('PEXPIRE', lock, left)
  end
end

-- first_out returns the holder that expires first, and in how many milliseconds.
local function first_out()
  if members > 0 then
    local first = redis.call('ZRANGE', group, 0, 0, 'WITHSCORES')
    if first[1] then return first[1], first[2] - now end
  end
  if not holder then return '', -1 end
  return holder, rest_ends and rest_ends - now or redis.call('PTTL', lock)
end

