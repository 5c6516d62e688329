-- Who is waiting. The queue is a hash with one ticket for each locker, under that
-- locker's channel, and with the two fields 'fence' and 'turns'.
--
-- The whole hash is read only to find the oldest ticket, and a ticket is decoded only
-- when it is needed. So a poll costs the same however many lockers wait. Writes are
-- collected, and save_queue makes them at the end of the step.

local fields           -- the whole hash, with the changes applied, once it has been read
local changes = {}     -- the new text of each changed field, or false to remove it
local keep_queue_until -- set by a write: the hash must live at least this long

local function load_queue()
  if fields then return end
  fields = {}
  local flat = queue and redis.call('HGETALL', queue) or {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  for name, text in pairs(changes) do fields[name] = text or nil end
end

-- read_field returns nil for an absent field.
local function read_field(name)
  if changes[name] ~= nil then return changes[name] or nil end
  if queue and not fields then
    local text = redis.pcall('HGET', queue, name)
    local refused = type(text) == 'table' -- an ACL need not allow HGET
    if not refused then return text or nil end
  end
  load_queue()
  return fields[name]
end

local function write_field(name, text, needed_until)
  if not queue then return end
  changes[name] = text
  if fields then fields[name] = text end
  keep_queue_until = math.max(keep_queue_until or 0, needed_until)
end

local function enqueue(ticket)
  write_field(ticket.channel, encode_ticket(ticket), ticket.expires_at)
end

local function dequeue(ticket)
  changes[ticket.channel] = false
  if fields then fields[ticket.channel] = nil end
end

-- ticket_of returns a locker's live ticket, or nil. It removes one that has expired.
local function ticket_of(locker_channel)
  local text = read_field(locker_channel)
  local ticket = text and decode_ticket(locker_channel, text)
  if ticket and ticket.expires_at <= now then
    dequeue(ticket)
    return nil
  end
  return ticket
end

-- withdraw removes a locker's ticket only if it is the value's. The locker may have
-- enqueued its next waiter since it sent this request.
local function withdraw(locker_channel, value)
  local ticket = locker_channel ~= '' and ticket_of(locker_channel)
  if ticket and ticket.value == value then dequeue(ticket) end
end

-- live_tickets returns every live ticket, and removes the expired ones.
local function live_tickets()
  load_queue()
  local tickets = {}
  for name in pairs(fields) do tickets[#tickets + 1] = ticket_of(name) end
  return tickets
end

-- oldest_ticket returns the live ticket with the lowest position, or nil. It leaves out
-- that of ignored_channel. A ticket starts with its position, in 16 digits, so the oldest
-- sorts first as text, and only that one has to be decoded.
local function oldest_ticket(ignored_channel)
  load_queue()
  local first_name, first_text
  for name, text in pairs(fields) do
    local counts = name ~= ignored_channel and name ~= 'fence' and name ~= 'turns'
    local is_older = not first_text or text < first_text
    if counts and is_older then first_name, first_text = name, text end
  end
  if not first_name then return nil end
  local oldest = ticket_of(first_name)
  if oldest then return oldest end

  -- That field had expired, or was no ticket. Many may be like it, so decode all in one pass.
  for _, ticket in ipairs(live_tickets()) do
    local is_older = not oldest or fields[ticket.channel] < fields[oldest.channel]
    if is_older and ticket.channel ~= ignored_channel then oldest = ticket end
  end
  return oldest
end

-- next_fencing_token returns 0 if the ticket wants none. Fencing tokens follow the clock,
-- so they keep rising even if Redis loses all its data. The last one is stored only
-- because one microsecond can see several.
local function next_fencing_token(ticket)
  if not has(ticket, FENCED) then return 0 end
  local fencing_token = math.max(tonumber(read_field('fence') or 0) + 1, now_us)
  write_field('fence', int(fencing_token), ticket.expires_at)
  return fencing_token
end

-- save_queue removes fields last, since removing the only one deletes the key. See free
-- in holders.lua for why a deleted key must not be touched again.
local function save_queue()
  for name, text in pairs(changes) do
    if text then redis.call('HSET', queue, name, text) end
  end
  if keep_queue_until and redis.call('PTTL', queue) < keep_queue_until - now then
    redis.call('PEXPIRE', queue, int(keep_queue_until - now))
  end
  for name, text in pairs(changes) do
    if not text then redis.call('HDEL', queue, name) end
  end
end
