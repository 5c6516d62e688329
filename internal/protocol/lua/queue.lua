-- Who is waiting. The queue is a hash of one ticket a locker, by its channel,
-- and of the last fencing token.

local tickets = {}
local fence = 0
local keep_until      -- set by a write: the queue must live at least this long

local function remove(ticket)
  tickets[ticket.channel] = nil
  redis.call('HDEL', queue, ticket.channel)
end

local function file(ticket)
  tickets[ticket.channel] = ticket
  redis.call('HSET', queue, ticket.channel, encode(ticket))
  keep_until = math.max(keep_until or 0, ticket.expires)
end

local function load_queue()
  local fields = queue and redis.call('HGETALL', queue) or {}
  for i = 1, #fields, 2 do
    local ticket = decode(fields[i], fields[i + 1])
    if fields[i] == 'fence' then
      fence = tonumber(fields[i + 1])
    elseif ticket and ticket.expires <= now then
      remove(ticket)
    elseif ticket then
      tickets[ticket.channel] = ticket
    end
  end
end

local function withdraw(value)
  for _, ticket in pairs(tickets) do
    if ticket.value == value then return remove(ticket) end
  end
end

-- oldest returns the ticket with the earliest place, but for one to leave out.
local function oldest(except)
  local best
  for _, ticket in pairs(tickets) do
    if ticket ~= except and (not best or ticket.place < best.place) then best = ticket end
  end
  return best
end

local function last_expiry()
  local last = 0
  for _, ticket in pairs(tickets) do last = math.max(last, ticket.expires) end
  return last
end

-- Tokens follow the clock, so they rise across a loss of all data. The last one
-- is remembered only because several can be minted in one microsecond.
local function mint(ticket)
  if not has(ticket, 'f') then return 0 end
  fence = math.max(fence + 1, now_us)
  if queue then
    redis.call('HSET', queue, 'fence', int(fence))
    keep_until = math.max(keep_until or 0, ticket.expires)
  end
  return fence
end

local function save_queue(queued_until)
  if keep_until then
    redis.call('PEXPIRE', queue, int(math.max(keep_until, queued_until) - now))
  end
end

