-- The requests of a participant that stays in its hold. The verb 'resume' joins the hold,
-- and 'extend' extends the participant's lease. Either may also create the hold's record,
-- or add a parking.
--
-- The reply is {the participant's lease, the lock's value}, or {one of the two refusals, ''}.

local NOT_A_PARTICIPANT, HOLD_IS_FULL = -1, -2

local function refuse(reason)
  require_primary()
  return {reason, ''}
end

if not open_hold() then return refuse(NOT_A_PARTICIPANT) end

local own_entry, own_index = find_entry(participant.id)
if not is_live(own_entry) then
  -- A participant whose lease ended before the reply to its Resume arrived may join again.
  -- One that has left may not, since this is then a delayed copy of its Resume.
  local has_left = own_entry and own_entry.kind ~= HOLDING
  local live_count = count_live()
  if verb ~= 'resume' or has_left or live_count == 0 then return refuse(NOT_A_PARTICIPANT) end
  if live_count >= MAX_LIVE_ENTRIES then return refuse(HOLD_IS_FULL) end
  if own_entry then table.remove(entries, own_index) end
  own_entry = add_entry(HOLDING, participant.id, now)
end

own_entry.ends_at = math.max(own_entry.ends_at, now + participant.ttl)
add_parking()
local _, last_ends_at = count_live()
save_hold(math.max(last_ends_at - now, redis.call('PTTL', lock)))
return {own_entry.ends_at - now, holder}
