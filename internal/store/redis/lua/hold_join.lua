-- The requests of a participant that stays in its hold. The verb 'resume' joins the hold, 'run'
-- does so once no other participant is at work, and 'extend' extends the participant's lease.
-- A request may also create the hold's record, or add a parking.
--
-- The reply, which readHoldJoin in hold.go reads, is a list:
--
--   status     one of the five below
--   time       the participant's lease; for BUSY, what is left of the longest lease at work
--   holder     the lock's value, or '' if the hold is not the participant's to see
--   fence      the hold's fencing token, or 0
--   finished   1 if a run has finished the hold, and otherwise 0
--   state      what describe_hold returns; empty for 'extend'

local HELD, TOOK_OVER, BUSY, NOT_A_PARTICIPANT, HOLD_IS_FULL = 1, 2, 3, 4, 5

local function refuse(status)
  require_primary()
  return {status, 0, '', 0, 0, {}}
end

local function save_and_reply(status, ends_at)
  put_back_run_parking()
  local _, last_ends_at = count_live()
  -- The key expires no sooner than before, unless that was for the sake of a lease that has been revoked.
  local at_least = status == TOOK_OVER and hold_min_ends_at - now or redis.call('PTTL', lock)
  local text = save_hold(math.max(last_ends_at - now, at_least))
  local state = verb == 'extend' and {} or describe_hold(holder, text)
  local fence = math.max(hold_fence, participant.fence)
  return publish_and_reply({status, ends_at - now, holder, fence, hold_finished and 1 or 0, state})
end

if not open_hold() then return refuse(NOT_A_PARTICIPANT) end
take_out_run_parking()

local status = HELD
local own_entry, own_index = find_entry(participant.id)
if not is_live(own_entry) then
  -- A participant whose lease ended before the reply to its Resume arrived may join again.
  -- One that has left may not, since this is then a delayed copy of its Resume.
  local has_left = own_entry and own_entry.kind ~= HOLDING
  local live_count = count_live()
  if verb == 'extend' or has_left or live_count == 0 or hold_finished then return refuse(NOT_A_PARTICIPANT) end

  if verb == 'run' then
    -- A delayed copy of the request that started a run must not start it again. Its work is
    -- over, and the late release of that work could finish a hold that has since been passed on.
    local is_delayed_copy = own_entry and participant.attempt <= own_entry.attempt
    local at_work, last_ends_at = list_at_work()
    local must_wait = #at_work > 0 and count_victims(at_work) == 0
    if must_wait or is_delayed_copy then
      add_waiting_locker()
      return save_and_reply(BUSY, last_ends_at)
    end
    if #at_work > 0 then status = TOOK_OVER end
    revoke_leases(at_work)
  elseif live_count >= MAX_LIVE_ENTRIES then
    return refuse(HOLD_IS_FULL)
  end

  if own_entry then table.remove(entries, own_index) end
  own_entry = add_entry(HOLDING, participant.id, now)
  own_entry.began_at, own_entry.value = now, participant.value
  if verb == 'run' then begin_run(own_entry) end
end

own_entry.attempt = math.max(own_entry.attempt, participant.attempt)
own_entry.ends_at = math.max(own_entry.ends_at, now + participant.ttl)
add_parking()
return save_and_reply(status, own_entry.ends_at)
