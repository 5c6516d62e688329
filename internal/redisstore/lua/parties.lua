-- The record of a hold that has a token. Its first line is the token's digest, the
-- end of the minimum hold or 0, and the digests of the holds before it, latest first.
-- Each other line is "<kind> <id> <ends>":
--
--   h  a party that holds    x  a party that left in time, or a parking that was ended
--   p  a parking             l  a party that left too late, or before it had come
--
-- Live entries stand in order of arrival, so the parkings that a party found are
-- those before it. The record is void unless the lock's value ends in its digest.

local MAX_PARTIES, MAX_DEPARTURES, MAX_EARLIER_HOLDS, HOLD_MEMORY = 256, 64, 16, 10000

local entries, min_hold_ends, earlier = {}, 0, ''
local founded -- whether the lock has yet to be given its new value

local function digest_of(value)
  return string.match(string.sub(value or '', -38), '^:hold=(%x+)$')
end

local function live(entry)
  return entry and entry.ends > now and (entry.kind == 'h' or entry.kind == 'p')
end

local function find_entry(id)
  for index, entry in ipairs(entries) do
    if entry.id == id then return entry, index end
  end
end

local function add_entry(kind, id, ends)
  entries[#entries + 1] = {kind = kind, id = id, ends = ends}
  return entries[#entries]
end

-- count_live returns how many entries are live, and when the last of them ends.
local function count_live()
  local count, last = 0, 0
  for _, entry in ipairs(entries) do
    if live(entry) then count, last = count + 1, math.max(last, entry.ends) end
  end
  return count, last
end

-- only_min_hold reports whether nothing but its minimum hold keeps the hold's key taken.
local function only_min_hold()
  return count_live() == 0 and min_hold_ends > now
end

-- load_record reports whether the record is that of this digest.
local function load_record(digest)
  local text = redis.call('GET', record) or ''
  local of, ends, before = string.match(text, '^(%x+) (%d+)([%x ]*)')
  if of ~= digest then
    if of then earlier = string.sub(' ' .. of .. before, 1, MAX_EARLIER_HOLDS * (#of + 1)) end
    return false
  end
  min_hold_ends, earlier = tonumber(ends), before
  for kind, id, entry_ends in string.gmatch(text, '\n(%a) (%S+) (%d+)') do add_entry(kind, id, tonumber(entry_ends)) end
  return true
end

-- open_hold reports whether the request's hold has the lock. A hold is founded only
-- once: if a late claim has stored the plain value again, the record still has its digest.
local function open_hold()
  if load_record(request.digest) then return digest_of(holder) == request.digest end
  local left = request.founds == '1' and holder == subject and redis.call('PTTL', lock) or -1
  if left < 0 or string.find(earlier, request.digest, 1, true) then return false end
  holder, founded = subject .. ':hold=' .. request.digest, true
  if request.rest ~= '0' then min_hold_ends = now + request.rest end
  add_entry('h', request.party, now + left + 1)
  return true
end

-- park adds the request's parking, once. It takes the place of older ones that
-- end no later, since whoever finds it finds those too, and in a full record of all.
local function park()
  if request.parking == '-' or find_entry(request.parking) then return end
  local ends, full = now + request.park, count_live() >= MAX_PARTIES
  for _, entry in ipairs(entries) do
    if entry.kind == 'p' and live(entry) and (full or entry.ends <= ends) then
      entry.kind, ends = 'x', math.max(ends, entry.ends)
    end
  end
  add_entry('p', request.parking, ends)
end

-- save_hold keeps the lock taken for ms. It always writes, so that a WAIT on this
-- connection covers the hold. A server that is out of memory refuses a leading SET.
local function save_hold(ms)
  local over, lines = {}, {request.digest .. ' ' .. int(min_hold_ends) .. earlier}
  local function put(entry) lines[#lines + 1] = entry.kind .. ' ' .. entry.id .. ' ' .. int(entry.ends) end
  for _, entry in ipairs(entries) do
    if not live(entry) then over[#over + 1] = entry end
  end
  for i = math.max(#over - MAX_DEPARTURES, 0) + 1, #over do put(over[i]) end
  for _, entry in ipairs(entries) do
    if live(entry) then put(entry) end
  end
  redis.call('PEXPIRE', lock, int(ms))
  redis.call('SET', record, table.concat(lines, '\n'), 'PX', int(ms + HOLD_MEMORY))
  if founded then redis.call('SET', lock, holder, 'PX', int(ms)) end
end

