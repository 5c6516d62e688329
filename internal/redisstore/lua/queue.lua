-- Who is waiting. The queue is a hash of one ticket a locker, by its channel, and
-- of a few other fields. It is read whole only to find the oldest ticket, and a
-- ticket is decoded only when it is needed, so a poll costs the same however many wait.

local fields          -- all of the hash, once it has been read
local changes = {}    -- for save_queue: each changed field's new text, or false to remove it
local keep_until      -- set by a write: the queue must live at least this long

local function load_queue()
  if fields then return end
  fields = {}
  local flat = queue and redis.call('HGETALL', queue) or {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  for name, text in pairs(changes) do fields[name] = text or nil end
end

-- read returns one field, or nil. An ACL need not allow HGET.
local function read(name)
  if changes[name] ~= nil then return changes[name] or nil end
  if queue and not fields then
    local text = redis.pcall('HGET', queue, name)
    if type(text) ~= 'table' then return text or nil end
  end
  load_queue()
  return fields[name]
end

local function write(name, text, expires)
  if not queue then return end
  changes[name] = text
  if fields then fields[name] = text end
  keep_until = math.max(keep_until or 0, expires)
end

local function file(ticket)
  write(ticket.channel, encode(ticket), ticket.expires)
end

local function remove(ticket)
  changes[ticket.channel] = false
  if fields then fields[ticket.channel] = nil end
end

-- ticket_of returns a locker's ticket, or nil if it has none that is alive.
local function ticket_of(channel)
  local text = read(channel)
  local ticket = text and decode(channel, text)
  if ticket and ticket.expires <= now then return remove(ticket) end
  return ticket
end

-- withdraw removes a locker's ticket if it is that of value.
local function withdraw(channel, value)
  local ticket = channel ~= '' and ticket_of(channel)
  if ticket and ticket.value == value then remove(ticket) end
end

-- live_tickets returns every ticket that is alive, and removes the others.
local function live_tickets()
  load_queue()
  local all = {}
  for channel in pairs(fields) do all[#all + 1] = ticket_of(channel) end
  return all
end

-- oldest returns the live ticket with the earliest place, but for one channel's.
-- A ticket starts with its place, in 16 digits, so the oldest sorts first.
local function oldest(except)
  load_queue()
  local channel, first
  for name, text in pairs(fields) do
    if name ~= except and name ~= 'fence' and name ~= 'turns' and (not first or text < first) then channel, first = name, text end
  end
  local best = channel and ticket_of(channel)
  if best or not channel then return best end
  -- The first was dead, or no ticket. One pass clears away any number like it.
  for _, ticket in ipairs(live_tickets()) do
    if ticket.channel ~= except and (not best or fields[ticket.channel] < fields[best.channel]) then best = ticket end
  end
  return best
end

-- Tokens follow the clock, so they rise across a loss of all data. The last one
-- is remembered only because several can be minted in one microsecond.
local fence
local function mint(ticket)
  if not has(ticket, 'f') then return 0 end
  fence = math.max((fence or tonumber(read('fence') or 0)) + 1, now_us)
  write('fence', int(fence), ticket.expires)
  return fence
end

-- save_queue removes fields last, since removing the only one deletes the key.
local function save_queue()
  for name, text in pairs(changes) do
    if text then redis.call('HSET', queue, name, text) end
  end
  if keep_until and redis.call('PTTL', queue) < keep_until - now then
    redis.call('PEXPIRE', queue, int(keep_until - now))
  end
  for name, text in pairs(changes) do
    if not text then redis.call('HDEL', queue, name) end
  end
end

