-- Foreign turns. During a backlog weblock passes the lock straight from holder to holder,
-- so a client that only polls with SET NX never finds it free. With turn_every at 1000
-- and turn_gap at 60:
--
--   1. At time 0 weblock takes the lock. The queue's field 'turns' becomes "0 0".
--   2. From time 1000 a turn is due, and nobody new is granted the lock.
--   3. At 1030 the last holder releases. The field becomes "0 1030", and the gap begins.
--   4. At 1090, or as soon as another client is seen to hold, the period starts again.

local held_since -- when the period began
local freed_at   -- when weblock's last holder left, or 0 while it has one
local turn_due   -- whether grants are held back

-- load_turns comes after the subject has been removed, and before any grant. It reports
-- whether the gap begins with this step.
local function load_turns(subject_held, took_over)
  -- A takeover passes the lock on without freeing it, so it begins no gap.
  local taken = holder or took_over
  held_since, freed_at = string.match(read_field('turns') or '', '^(%d+) (%d+)$')
  held_since, freed_at = tonumber(held_since), tonumber(freed_at) or 0
  if not held_since then
    -- The field outlives the last step by a whole period. So if weblock held the lock
    -- and the field is gone, it has held it for at least that long.
    local weblock_held = subject_held or members > 0
    held_since = weblock_held and now - turn_every or now
  elseif freed_at ~= 0 then
    local others_had_their_chance = taken or now - freed_at >= turn_gap
    if others_had_their_chance then held_since = now end
  end
  turn_due = now - held_since >= turn_every
  if taken or freed_at ~= 0 then return false end
  freed_at = now
  return turn_due
end

-- save_turns returns how soon the sender should poll again, or nil. It has to poll,
-- because neither the end of a gap nor another client's release sends a message.
local function save_turns()
  if lease_written then freed_at = 0 end
  write_field('turns', string.format('%.0f %.0f', held_since, freed_at), now + turn_every + turn_gap)
  if freed_at == 0 then return nil end
  if holder then return turn_gap end -- it is another client
  if turn_due then return freed_at + turn_gap - now end
  return nil
end

-- enters_nested reports whether a nested candidate is granted the lock although a turn is
-- due. Without that, the caller would wait for itself:
--
--   1. A reader holds the lock, and a turn becomes due.
--   2. The reader calls a function that takes the same read lock.
--   3. That call waits for the turn to end, and the turn waits for the reader to leave.
--
-- The candidate passes waiters of its own kind, but no earlier waiter that excludes it.
local function enters_nested(candidate)
  local is_nested = turn_due and has(candidate, NESTED) and not has(candidate, PLACEHOLDER)
  if not (is_nested and holder and has_room(candidate)) then return false end
  for _, other in ipairs(live_tickets()) do
    local same_kind = other.limit ~= EXCLUSIVE and (other.limit == SHARED) == (candidate.limit == SHARED)
    -- A reader's next_position is that of the first writer behind it, if there is one.
    -- Otherwise it is when the ticket was written.
    local has_writer_behind = other.limit == SHARED and other.next_position < other.enqueued_at * 1000
    local excludes_from = math.huge
    if not same_kind or has(other, PLACEHOLDER) then
      excludes_from = other.position
    elseif has_writer_behind then
      excludes_from = other.next_position
    end
    if other.channel ~= channel and excludes_from <= candidate.position then return false end
  end
  return true
end
