-- Runs before step.lua when a participant leaves its hold, and for every eviction, since
-- any victim may have a hold token. hold_leave_reply.lua runs after the step.
--
-- If the hold ends, the lock's value becomes the step's subject, and the step passes the
-- lock on. Otherwise the subject stays the first holder's plain value. That matches the
-- lock only if it has no hold token, as after a delayed acquire request.

local ended_digest -- of the hold that this request ends

local function end_hold(digest)
  subject, ended_digest = holder, digest
end

-- evict_participants ends the victim's hold, if it has a hold token, and tells those who
-- have resumed it. The step tells the first holder.
local function evict_participants()
  local digest = digest_of(holder)
  if not digest then return end
  -- The victim may have been chosen before its hold had a hold token.
  local is_victim = holder == subject or holder == subject .. ':hold=' .. digest
  if not is_victim then return end
  load_record(digest)
  if verb == 'takeover' and only_min_hold() then
    subject = 'weblock:none' -- which nobody holds, so the step evicts nobody
    return
  end

  local channel_prefix = string.match(channel, '^.*:')
  for _, entry in ipairs(entries) do
    local locker_id = string.match(entry.id, '^(%x+)%.') -- nil for the first holder
    local is_at_work = entry.kind == HOLDING and is_live(entry)
    if channel_prefix and locker_id and is_at_work then notify(channel_prefix .. locker_id, 'evicted', entry.id) end
  end
  end_hold(digest)
end

-- leave_hold reports whether the participant left while its lease lasted, in this
-- request or in an earlier copy of it.
local function leave_hold()
  if not open_hold() then return false end
  local own_entry, own_index = find_entry(participant.id)
  if is_live(own_entry) then
    if participant.ends_parkings then
      for i = 1, own_index do
        if entries[i].kind == PARKING then entries[i].kind = LEFT_IN_TIME end
      end
    end
    own_entry.kind = LEFT_IN_TIME
    add_parking()
  elseif not own_entry then
    -- The participant gave up on a Resume that may still be on its way. This entry makes
    -- that Resume fail, instead of keeping the lock taken for a caller that has gone.
    own_entry = add_entry(LEFT_LATE, participant.id, now)
  elseif own_entry.kind == HOLDING then
    own_entry.kind = LEFT_LATE
  end

  local live_count, last_ends_at = count_live()
  if live_count == 0 then
    min_hold = math.max(hold_min_ends_at - now, 0)
    verb = min_hold > 0 and 'min_hold' or 'release'
    end_hold(participant.digest)
  else
    local expires_at = math.max(last_ends_at, hold_min_ends_at)
    save_hold(expires_at - now)
    -- The key may now expire sooner than the next waiter was told.
    local next_ticket = oldest_ticket(channel)
    if next_ticket and next_ticket.expires_at > expires_at then notify(next_ticket.channel, 'changed', '') end
  end
  return own_entry.kind == LEFT_IN_TIME
end

local evicts = verb == 'evict' or verb == 'takeover'
local left_in_time
if evicts then
  evict_participants()
else
  left_in_time = leave_hold()
end
