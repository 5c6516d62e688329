-- Turns for clients that only poll with SET NX. The queue's field "turns" says
-- since when weblock has had the lock to itself, and when its last holder left,
-- or 0 while it holds. After `every` of that nobody is admitted, until the lock
-- has been free for `gap` or another client has taken it.

local held_since, left_at

-- start_turns comes after the subject has been dropped, and before anybody is
-- seated. It returns whether the gap begins now.
-- A takeover passes the lock on without freeing it, so it begins no gap.
local function start_turns(every, gap, freed, took_over)
  local taken = holder or took_over
  held_since, left_at = string.match(read('turns') or '', '^(%d+) (%d+)$')
  held_since, left_at = tonumber(held_since), tonumber(left_at) or 0
  if not held_since then
    -- The field outlives its last step by a turn, so a holder that finds none has held for that long.
    held_since = (freed or members > 0) and now - every or now
  elseif left_at ~= 0 and (taken or now - left_at >= gap) then
    held_since = now -- another client has had its turn, or the chance of one
  end
  foreign_turn = now - held_since >= every
  if taken or left_at ~= 0 then return false end
  left_at = now
  return foreign_turn
end

-- end_turns returns in how many milliseconds to look again, or nil. Neither the
-- end of a gap nor another client's release sends a message.
local function end_turns(every, gap)
  if seated then left_at = 0 end
  write('turns', string.format('%.0f %.0f', held_since, left_at), now + every + gap)
  if left_at == 0 then return nil end
  return holder and gap or foreign_turn and left_at + gap - now or nil
end

