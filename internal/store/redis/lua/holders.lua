-- Who has the lock. An exclusive holder is the lock's value. Shared and limited holders
-- are the members of the group, a sorted set scored by when each lease ends. The lock
-- then has a marker as its value, and expires with the last member.
--
-- The variable holder always has the lock's value as the step has left it so far, or
-- false if the lock is free. Redis may lag behind it until save_holders.

local members = 0      -- the size of the group
local min_hold_ends_at -- set while only a minimum hold keeps the key taken
local lease_written    -- whether this step has granted or extended a lease
local group_changed    -- whether the expiry of the group and its marker must be set again
local stale_lock       -- whether Redis still has the value of a holder that has gone
local stale_group      -- whether Redis still has the last member of a group that has gone

local function has_marker()
  return holder == SHARED_MARKER or holder == LIMITED_MARKER
end

-- free deletes nothing yet, because of what would happen while a slot migrates:
--
--   1. The script deletes the lock.
--   2. It sets the lock again, for the next holder or for a minimum hold.
--   3. Redis takes an absent key to have moved to the other server, and aborts the script.
--   4. The delete stands, so the key is free when it should not be.
--
-- So the next holder overwrites the key, and delete_stale removes it only if there is
-- none. The group and the queue follow the same rule.
local function free()
  stale_lock, stale_group = true, members > 0
  holder, min_hold_ends_at, members = false, nil, 0
end

local function delete_stale()
  if stale_lock and stale_group then
    redis.call('DEL', lock, group)
  elseif stale_lock then
    redis.call('DEL', lock)
  elseif stale_group then
    redis.call('DEL', group)
  end
end

-- set_holder stores the lock's value. A server that is out of memory refuses SET as a
-- script's first write, but allows it after PEXPIRE. That lets a lock pass from one
-- holder to the next there, while a free lock is not granted.
local function set_holder(value, ttl)
  local overwrites = stale_lock
  holder, stale_lock = value, false
  if overwrites then
    local result = redis.pcall('SET', lock, value, 'PX', int(ttl))
    local refusal = type(result) == 'table' and result.err
    if not refusal then return end
    if string.find(refusal, 'OOM', 1, true) then redis.call('PEXPIRE', lock, int(ttl)) end
  end
  redis.call('SET', lock, value, 'PX', int(ttl))
end

-- drop_expired removes expired members, or a minimum hold that has ended, and reports
-- whether there were any.
local function drop_expired()
  local expired
  if has_marker() and group then
    local size = redis.call('ZCARD', group) -- first, since the removal may delete the key
    members = size - redis.call('ZREMRANGEBYSCORE', group, '-inf', int(now))
    expired = members < size
  elseif holder then
    min_hold_ends_at = min_hold_end(holder)
    expired = min_hold_ends_at and min_hold_ends_at <= now
  end
  -- A marker that had no group to begin with stays: its members may use another key prefix.
  if expired and members == 0 then free() end
  return expired
end

-- lease_of returns how long the value's lease has left, or nil if it does not hold.
local function lease_of(value)
  if holder == value then return math.max(redis.call('PTTL', lock), 0) end
  local expires_at = members > 0 and redis.call('ZSCORE', group, value)
  if expires_at then return expires_at - now end
  return nil
end

-- has_room reports whether the ticket can hold together with the present holders.
local function has_room(ticket)
  if not holder then return true end
  if members == 0 or ticket.limit == EXCLUSIVE then return false end
  if ticket.limit == SHARED then return holder == SHARED_MARKER end
  return holder == LIMITED_MARKER and members < ticket.limit
end

-- start_group makes the ticket the only member of a new group. The group's key may
-- still have members: the last of the group before, or those whose marker was lost.
local function start_group(ticket, lease)
  local former_members = redis.pcall('ZRANGE', group, 0, -1)
  if former_members.err then
    -- The ACL may allow this locker only exclusive locks. Its release must still count.
    stale_group = false
    delete_stale()
    redis.call('ZRANGE', group, 0, -1) -- raises the error in the server's own form
  end
  set_holder(ticket.limit == SHARED and SHARED_MARKER or LIMITED_MARKER, lease)
  redis.call('ZADD', group, int(now + lease), ticket.value)
  for _, value in ipairs(former_members) do
    if value ~= ticket.value then redis.call('ZREM', group, value) end
  end
  members, stale_group = 1, false
end

-- add_holder gives the ticket a lease, or extends the one that it has.
local function add_holder(ticket, lease)
  lease_written = true
  if ticket.limit == EXCLUSIVE then
    set_holder(ticket.value, lease)
    return
  end
  group_changed = true
  if holder then
    members = members + redis.call('ZADD', group, 'GT', int(now + lease), ticket.value)
  else
    start_group(ticket, lease)
  end
end

-- remove_holder reports whether the value held the lock.
local function remove_holder(value)
  if members > 1 then
    if redis.call('ZREM', group, value) == 0 then return false end
    members, group_changed = members - 1, true
    return true
  end
  local is_only_holder
  if members == 1 then
    is_only_holder = redis.call('ZSCORE', group, value) -- ZREM would delete the key
  else
    local members_unknown = has_marker() and not group
    is_only_holder = holder == value and not members_unknown
  end
  if not is_only_holder then return false end
  free()
  return true
end

-- start_min_hold keeps the key taken after its holder has released. The value changes,
-- so that a repeated release or a late renewal from that holder no longer matches it.
local function start_min_hold(value)
  min_hold_ends_at = now + min_hold
  set_holder(value .. ':rest=' .. int(min_hold_ends_at), min_hold)
end

local function save_holders()
  delete_stale()
  if group_changed and members > 0 then
    local last_expires_at = redis.call('ZRANGE', group, -1, -1, 'WITHSCORES')[2]
    local ttl = int(last_expires_at - now)
    redis.call('PEXPIRE', group, ttl)
    redis.call('PEXPIRE', lock, ttl)
  end
end

-- first_to_expire returns the holder whose lease ends first, and how long that lease
-- has left. For a free lock it returns '' and -1.
local function first_to_expire()
  if members > 0 then
    local value, expires_at = unpack(redis.call('ZRANGE', group, 0, 0, 'WITHSCORES'))
    if value then return value, expires_at - now end
  end
  if not holder then return '', -1 end
  if min_hold_ends_at then return holder, min_hold_ends_at - now end
  return holder, redis.call('PTTL', lock)
end
