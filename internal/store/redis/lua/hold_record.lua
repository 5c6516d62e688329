-- The record of a hold that has a hold token. Several participants share such a hold, each
-- with its own lease, and a parking keeps it while none is at work. The lock's value ends
-- in the hold token's digest, and the record counts only while it does.
--
-- Here the first holder has parked the lock and left, and another locker has resumed it:
--
--   <digest> <end of the minimum hold, or 0> <digests of earlier holds, latest first>
--   x first 1800000001001
--   p first/1 1800000003000
--   h 0b.7 1800000002000
--
-- Each entry is "<kind> <id> <ends_at>". Live entries stand in order of arrival, so the
-- parkings that a participant found when it joined are those before it. Entries that have
-- ended are kept for a while, so that a repeated request changes nothing.

local HOLDING = 'h'
local PARKING = 'p'
local LEFT_IN_TIME = 'x' -- also a parking that was ended
local LEFT_LATE = 'l'    -- after its lease had ended, or before its Resume had arrived

-- These are the constants of the same meaning in package wire.
local MAX_LIVE_ENTRIES, MAX_ENDED_ENTRIES, MAX_EARLIER_HOLDS = 256, 64, 16
local RECORD_OUTLIVES_HOLD_BY = 10000

local entries = {}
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

-- find_entry returns the entry and its index, or nil.
local function find_entry(id)
  for index, entry in ipairs(entries) do
    if entry.id == id then return entry, index end
  end
end

local function add_entry(kind, id, ends_at)
  local entry = {kind = kind, id = id, ends_at = ends_at}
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
  if stored_digest ~= digest then
    earlier_digests = string.sub(' ' .. stored_digest .. stored_earlier, 1, MAX_EARLIER_HOLDS * (#stored_digest + 1))
    return false
  end
  hold_min_ends_at, earlier_digests = tonumber(min_ends_at), stored_earlier
  for kind, id, ends_at in string.gmatch(text, '\n(%a) (%S+) (%d+)') do add_entry(kind, id, tonumber(ends_at)) end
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
  add_entry(HOLDING, participant.id, now + lease_left + 1)
  return true
end

-- add_parking adds the request's parking, if it has one that was not added before. Older
-- parkings that end no later are dropped, since whoever finds the new one would have found
-- those too. In a full record it replaces all parkings, and lasts as long as the longest.
local function add_parking()
  if not participant.parking_id or find_entry(participant.parking_id) then return end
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
-- that a WAIT on this connection covers the hold.
local function save_hold(ttl)
  local ended, live = {}, {}
  for _, entry in ipairs(entries) do
    table.insert(is_live(entry) and live or ended, entry.kind .. ' ' .. entry.id .. ' ' .. int(entry.ends_at))
  end
  local lines = {participant.digest .. ' ' .. int(hold_min_ends_at) .. earlier_digests}
  for i = math.max(#ended - MAX_ENDED_ENTRIES, 0) + 1, #ended do table.insert(lines, ended[i]) end
  for _, line in ipairs(live) do table.insert(lines, line) end

  -- PEXPIRE comes first, because a server that is out of memory refuses SET as a script's first write.
  redis.call('PEXPIRE', lock, int(ttl))
  redis.call('SET', record, table.concat(lines, '\n'), 'PX', int(ttl + RECORD_OUTLIVES_HOLD_BY))
  if hold_created then redis.call('SET', lock, holder, 'PX', int(ttl)) end
end
