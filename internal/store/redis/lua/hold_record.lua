-- The record of a hold that has a hold token. Several participants share such a hold, each
-- with its own lease, and a parking keeps it while none is at work. The lock's value ends
-- in the hold token's digest, and the record counts only while it does.
--
-- Here the first holder has parked the lock and left, and another locker has resumed it:
--
--   <digest> <end of the minimum hold, or 0> <digests of earlier holds, latest first>
--   x first 1800000001001
--   p first/1 1800000003000
--   h 0b.7;1800000000000;0;0;locked:host=worker:pid=7:... 1800000002000
--
-- Each entry is "<kind> <name> <ends_at>". Live entries stand in order of arrival, so the
-- parkings that a participant found when it joined are those before it. Entries that have
-- ended are kept for a while, so that a repeated request changes nothing.
--
-- Weblock's release 2 rewrites the record too, and drops any field that it does not know. So what it
-- does not know stands inside the two fields that it copies as they are:
--
--   * A participant's name is "<id>;<began_at>;<attempt>;<parking_left>;<value>". The attempt
--     is 0 unless it is a run (hold_run.lua). Every other name is only an id.
--   * Once the hold has had a run, its state may come before the digests of earlier holds:
--     'f' if it is finished and otherwise 'e', and then its latest fencing token or 0.

local HOLDING = 'h'
local PARKING = 'p'
local LEFT_IN_TIME = 'x' -- also a parking that was ended
local LEFT_LATE = 'l'    -- after its lease had ended, or before its Resume had arrived
local WAITING = 'w'      -- no entry, but a locker that has a run waiting

-- These are the constants of the same meaning in package wire.
local MAX_LIVE_ENTRIES, MAX_ENDED_ENTRIES, MAX_EARLIER_HOLDS = 256, 64, 16
local MAX_WAITING_LOCKERS, RECORD_OUTLIVES_HOLD_BY = 16, 10000

local entries = {}
local waiting_lockers = {} -- their ids, oldest first
local hold_fence = 0       -- the fencing token of the hold's latest run, or 0
local hold_finished        -- whether a run has finished the hold
local hold_min_ends_at = 0 -- the end of the hold's minimum hold, or 0
local earlier_digests = '' -- each after a space
local hold_created         -- whether the lock has yet to be given the value with the digest

local function digest_of(value)
  return string.match(string.sub(value or '', -38), '^:hold=(%x+)$')
end

local function is_live(entry)
  if not entry or entry.ends_at <= now then return false end
  return entry.kind == HOLDING or entry.kind == PARKING
end

local function is_at_work(entry)
  return is_live(entry) and entry.kind == HOLDING
end

-- find_entry returns the entry and its index, or nil.
local function find_entry(id)
  for index, entry in ipairs(entries) do
    if entry.id == id then return entry, index end
  end
end

local function add_entry(kind, id, ends_at)
  local entry = {kind = kind, id = id, ends_at = ends_at, attempt = 0, parking_left = 0, value = ''}
  entries[#entries + 1] = entry
  return entry
end

-- count_live returns how many entries are live, and when the last of them ends.
local function count_live()
  local count, last_ends_at = 0, 0
  for _, entry in ipairs(entries) do
    if is_live(entry) then count, last_ends_at = count + 1, math.max(last_ends_at, entry.ends_at) end
  end
  return count, last_ends_at
end

-- list_at_work returns the participants whose leases have not ended, and when the last of those ends.
local function list_at_work()
  local at_work, last_ends_at = {}, now
  for _, entry in ipairs(entries) do
    if is_at_work(entry) then at_work[#at_work + 1], last_ends_at = entry, math.max(last_ends_at, entry.ends_at) end
  end
  return at_work, last_ends_at
end

-- end_parkings ends those among the first count entries.
local function end_parkings(count)
  for i = 1, count do
    if entries[i].kind == PARKING then entries[i].kind = LEFT_IN_TIME end
  end
end

local function load_entry(kind, name, ends_at)
  local entry = add_entry(kind, string.match(name, '^[^;]*'), ends_at)
  local began_at, attempt, parking_left, value = string.match(name, ';(%d+);(%d+);(%d+);(.*)')
  if began_at then
    entry.began_at, entry.attempt, entry.parking_left = tonumber(began_at), tonumber(attempt), tonumber(parking_left)
    entry.value = value
  end
end

-- name_of leaves out what no longer matters. A run whose lease has run out keeps its attempt.
local function name_of(entry)
  local is_expired_run = entry.kind == HOLDING and entry.attempt > 0 and not is_live(entry)
  local has_details = is_expired_run or is_at_work(entry)
  if not entry.began_at or not has_details then return entry.id end
  local value = is_expired_run and '' or entry.value
  return table.concat({entry.id, int(entry.began_at), int(entry.attempt), int(entry.parking_left), value}, ';')
end

-- only_min_hold reports whether nothing but its minimum hold keeps the hold's key taken.
local function only_min_hold()
  return count_live() == 0 and hold_min_ends_at > now
end

-- load_record reports whether the stored record is that of this digest. If it is an
-- earlier hold's, only its digests are loaded, for the next record to remember.
local function load_record(digest)
  local text = redis.call('GET', record) or ''
  local stored_digest, min_ends_at, stored_earlier = string.match(text, '^(%x+) (%d+)([%x ]*)')
  if not stored_digest then return false end
  local first_word, later_words = string.match(stored_earlier, '^ (%x+)(.*)')
  local state = first_word and #first_word < #stored_digest and first_word
  if state then stored_earlier = later_words end
  if stored_digest ~= digest then
    earlier_digests = string.sub(' ' .. stored_digest .. stored_earlier, 1, MAX_EARLIER_HOLDS * (#stored_digest + 1))
    return false
  end
  hold_min_ends_at, earlier_digests = tonumber(min_ends_at), stored_earlier
  if state then hold_finished, hold_fence = string.sub(state, 1, 1) == 'f', tonumber(string.sub(state, 2)) or 0 end
  for kind, name, ends_at in string.gmatch(text, '\n(%a) (%S+) (%d+)') do
    if kind == WAITING then table.insert(waiting_lockers, name) else load_entry(kind, name, tonumber(ends_at)) end
  end
  if hold_finished then end_parkings(#entries) end -- weblock's release 2 may have added one
  return true
end

-- open_hold reports whether the participant's hold has the lock. It creates the record if
-- the request may. A hold is created only once, or this could happen:
--
--   1. A holder takes the lock, gives the hold a hold token, and later ends the hold.
--   2. A delayed copy of its acquire request stores its plain value again.
--   3. A delayed copy of the request that created the record creates it again.
--   4. The hold token of a finished hold is valid once more.
--
-- That is why the record outlives its hold, and lists the digests of earlier holds.
local function open_hold()
  if load_record(participant.digest) then return digest_of(holder) == participant.digest end
  if not participant.creates_hold or holder ~= subject then return false end
  local lease_left = redis.call('PTTL', lock)
  local created_before = string.find(earlier_digests, participant.digest, 1, true)
  if lease_left < 0 or created_before then return false end

  holder, hold_created = subject .. ':hold=' .. participant.digest, true
  if participant.min_hold > 0 then hold_min_ends_at = now + participant.min_hold end
  -- A key lasts through the millisecond in which it expires, and an entry does not.
  add_entry(HOLDING, participant.id, now + lease_left + 1).began_at = now - participant.worked
  return true
end

-- add_parking adds the request's parking, if it has one that was not added before. Older
-- parkings that end no later are dropped, since whoever finds the new one would have found
-- those too. In a full record it replaces all parkings, and lasts as long as the longest.
local function add_parking()
  if hold_finished or not participant.parking_id or find_entry(participant.parking_id) then return end
  local ends_at = now + participant.parking_ttl
  local record_is_full = count_live() >= MAX_LIVE_ENTRIES
  for _, entry in ipairs(entries) do
    local is_replaced = record_is_full or entry.ends_at <= ends_at
    if entry.kind == PARKING and is_live(entry) and is_replaced then
      entry.kind, ends_at = LEFT_IN_TIME, math.max(ends_at, entry.ends_at)
    end
  end
  add_entry(PARKING, participant.parking_id, ends_at)
end

-- save_hold stores the record, and keeps the lock taken for ttl. It always writes, so
-- that a WAIT on this connection covers the hold. It returns the record.
local function save_hold(ttl)
  local ended, live = {}, {}
  for _, entry in ipairs(entries) do
    table.insert(is_live(entry) and live or ended, entry.kind .. ' ' .. name_of(entry) .. ' ' .. int(entry.ends_at))
  end
  local state = ''
  if hold_finished or hold_fence > 0 then state = (hold_finished and ' f' or ' e') .. int(hold_fence) end
  local lines = {digest_of(holder) .. ' ' .. int(hold_min_ends_at) .. state .. earlier_digests}
  for i = math.max(#ended - MAX_ENDED_ENTRIES, 0) + 1, #ended do table.insert(lines, ended[i]) end
  for _, locker_id in ipairs(waiting_lockers) do table.insert(lines, WAITING .. ' ' .. locker_id .. ' 0') end
  for _, line in ipairs(live) do table.insert(lines, line) end
  local text = table.concat(lines, '\n')

  -- PEXPIRE comes first, because a server that is out of memory refuses SET as a script's first write.
  redis.call('PEXPIRE', lock, int(ttl))
  redis.call('SET', record, text, 'PX', int(ttl + RECORD_OUTLIVES_HOLD_BY))
  if hold_created then redis.call('SET', lock, holder, 'PX', int(ttl)) end
  return text
end
