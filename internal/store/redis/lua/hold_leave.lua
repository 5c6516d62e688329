-- Runs before step.lua when a participant leaves its hold, and for every eviction, since
-- any victim may have a hold token. hold_leave_reply.lua runs after the step.
--
-- If the hold ends, the lock's value becomes the step's subject, and the step passes the
-- lock on. Otherwise the subject stays the first holder's plain value. That matches the
-- lock only if it has no hold token, as after a delayed acquire request.

local ended_digest -- of the hold that this request ends

local function end_hold(digest)
  subject, ended_digest = holder, digest
  wake_waiting_lockers()
  -- The next holder's fencing token must be above the last run's, also if the clock is not yet.
  if hold_fence >= now_us and hold_fence > tonumber(read_field('fence') or 0) then
    write_field('fence', int(hold_fence), math.floor(hold_fence / 1000) + 1)
  end
end

-- save_shortened_hold stores a hold that goes on after some of its participants have gone.
local function save_shortened_hold(own_channel)
  local _, last_ends_at = count_live()
  local expires_at = math.max(last_ends_at, hold_min_ends_at)
  if hold_finished or #list_at_work() == 0 then wake_waiting_lockers() end
  save_hold(expires_at - now)
  -- The key may now expire sooner than the next waiter was told.
  local next_ticket = oldest_ticket(own_channel)
  if next_ticket and next_ticket.expires_at > expires_at then notify(next_ticket.channel, 'changed', '') end
end

-- evict_participants ends the victim's hold, if it has a hold token, and tells those who
-- have resumed it. The step tells the first holder. It returns true if it has only
-- revoked the leases of a hold that stays parked.
local function evict_participants()
  local digest = digest_of(holder)
  if not digest then return false end
  -- The victim may have been chosen before its hold had a hold token.
  local is_victim = holder == subject or holder == subject .. ':hold=' .. digest
  if not is_victim then return false end
  load_record(digest)
  local at_work = list_at_work()
  local only_victims_work = #at_work > 0 and count_victims(at_work) == #at_work
  local ends_parking = or_parked and #at_work == 0 and not only_min_hold()
  local spares_others = victims and not only_victims_work and not ends_parking
  local spares_min_hold = verb == 'takeover' and only_min_hold()
  if spares_others or spares_min_hold then
    subject = 'weblock:none' -- which nobody holds, so the step evicts nobody
    return false
  end

  if keeps_parkings then
    revoke_leases(at_work)
    if count_live() > 0 then
      save_shortened_hold(nil)
      subject = 'weblock:none'
      return true
    end
  end
  for _, entry in ipairs(entries) do
    local locker_id = entry.id ~= 'first' and is_at_work(entry) and locker_of(entry.id)
    if locker_id then notify(channel_prefix .. locker_id, 'evicted', entry.id) end
  end
  end_hold(digest)
  return false
end

local function finish_hold()
  hold_finished = true
  end_parkings(#entries)
end

-- leave_hold reports whether the participant left while its lease lasted, in this
-- request or in an earlier copy of it.
local function leave_hold()
  if not open_hold() then return false end
  take_out_run_parking()
  local own_entry, own_index = find_entry(participant.id)
  if is_live(own_entry) then
    own_entry.kind = LEFT_IN_TIME
    if participant.finishes then
      finish_hold()
    elseif participant.ends_parkings then
      end_parkings(own_index)
    elseif own_entry.attempt > 0 then
      restart_parking(own_entry, now)
    end
    add_parking()
  elseif not own_entry then
    -- The participant gave up on a Resume that may still be on its way. This entry makes
    -- that Resume fail, instead of keeping the lock taken for a caller that has gone.
    own_entry = add_entry(LEFT_LATE, participant.id, now)
  elseif own_entry.kind == HOLDING then
    -- A run that succeeded within its lease still finishes the hold if only its request was late.
    local still_finishes = participant.finishes and may_finish_late(own_entry)
    own_entry.kind = still_finishes and LEFT_IN_TIME or LEFT_LATE
    if still_finishes then finish_hold() end
  end
  put_back_run_parking()

  if count_live() == 0 then
    min_hold = math.max(hold_min_ends_at - now, 0)
    verb = min_hold > 0 and 'min_hold' or 'release'
    end_hold(participant.digest)
  else
    save_shortened_hold(channel)
  end
  return own_entry.kind == LEFT_IN_TIME
end

local evicts = verb == 'evict' or verb == 'takeover'
local left_in_time, only_revoked
if evicts then
  only_revoked = evict_participants()
else
  left_in_time = leave_hold()
end
