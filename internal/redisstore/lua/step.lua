-- The step itself. The reply is: freed, holder, retry, the index of the filed
-- waiter, and then index, lease and fence for each waiter in the line that holds. If
-- a poll was filed and nobody in it holds, the size of the queue may follow instead.

local channel, stamp = ARGV[3] or '', ARGV[4] or ''
local rest_ms, slack, every, gap = 0, 0, 0, 0
if options ~= '0' then
  rest_ms, slack, every, gap = string.match(options, '^(%d+) (%d+) (%d+) (%d+)$')
  rest_ms, slack, every, gap = tonumber(rest_ms), tonumber(slack), tonumber(every), tonumber(gap)
end
local takes_turns = every > 0 and queue
local reply = {0, '', -1, 0}

local function drop_subject()
  if verb == 'claim' then return end
  if verb == 'takeover' and (grouped() or rest_ends) then return end
  if verb ~= 'takeover' then
    withdraw(channel, subject)
    -- Any value of a relay run stands for the one that is stored.
    local run = holder ~= subject and members == 0 and run_of(subject)
    if run and run == run_of(holder) then subject = holder end
  end
  if not unseat(subject) then return end
  reply[1] = 1
  if verb == 'rest' then
    rest(subject, rest_ms)
  elseif verb ~= 'release' and channel ~= '' then
    notify(channel, 'evicted', subject)
  end
end

-- A place is Redis's time less the time waited, so no client's clock counts.
-- A request that was slow on its way gives a later one: keep the earliest.
local function read_line(own)
  local line, behind = {}, now_us
  for index = (#ARGV - 6) / 5, 1, -1 do
    local i = 2 + 5 * index
    local ticket = {
      index = index, channel = channel, stamp = stamp, filed = now, expires = now + ARGV[5],
      value = ARGV[i], ttl = tonumber(ARGV[i + 1]), place = math.max(now_us - ARGV[i + 2], 0),
      behind = behind, limit = tonumber(ARGV[i + 3]), flags = ARGV[i + 4],
    }
    if own and own.value == ticket.value and not has(own, 'p') then
      ticket.place = math.min(ticket.place, own.place)
    end
    if ticket.limit > 1 then ticket.behind = behind + slack end
    -- Readers need no order among themselves, so what is behind one is the next that it excludes.
    if ticket.limit ~= 0 or has(ticket, 'p') then behind = ticket.place end
    line[index] = ticket
  end
  return line
end

local function report(ticket, lease)
  local n = #reply
  reply[n + 1], reply[n + 2], reply[n + 3] = ticket.index, lease, mint(ticket)
end

-- A grant ends with its ticket's life, so any number of dead waiters delay the
-- queue by one ticket's life at most.
local function short_lease(ticket)
  return math.min(ticket.ttl, ticket.expires - now)
end

local function grant_in_reply(ticket)
  local lease = has(ticket, 'w') and ticket.ttl or short_lease(ticket)
  if verb == 'takeover' then -- it does not name its sender's channel
    for _, filed in ipairs(live_tickets()) do withdraw(filed.channel, ticket.value) end
  end
  seat(ticket, lease)
  report(ticket, lease)
end

-- After a shared or limited win the locker's next waiter is not yet known here.
-- A placeholder keeps later tickets back until the locker has said.
local function grant_by_message(ticket)
  local lease = short_lease(ticket)
  remove(ticket)
  seat(ticket, lease)
  notify(ticket.channel, 'grant', ticket.value, ticket.stamp, now - ticket.filed + lease, mint(ticket))
  if ticket.limit ~= 1 then
    ticket.place, ticket.flags = ticket.behind, 'p'
    file(ticket)
  end
end

-- holds_back reports whether another locker's ticket stands for a waiter that came
-- before the nested one, and that cannot hold together with it.
local function holds_back(other, nested)
  local same_kind = other.limit ~= 1 and (other.limit == 0) == (nested.limit == 0)
  if not same_kind or has(other, 'p') then return other.place <= nested.place end
  local writer_behind_reader = other.limit == 0 and other.behind < other.filed * 1000
  return writer_behind_reader and other.behind <= nested.place
end

-- enters_nested reports whether a waiter enters despite a foreign turn. The turn waits
-- for the holders to leave, and one of them waits for this waiter.
local function enters_nested(ticket)
  if not foreign_turn or not has(ticket, 'n') or has(ticket, 'p') then return false end
  if not holder or not has_room(ticket) then return false end
  for _, other in ipairs(live_tickets()) do
    if other.channel ~= channel and holds_back(other, ticket) then return false end
  end
  return true
end

-- still_waiting settles those that already hold, whose grant or reply was lost,
-- and those that barge or pass a foreign turn. It returns the others.
local function still_waiting(line, took_over)
  local waiting = {}
  for _, ticket in ipairs(line) do
    local lease = lease_of(ticket.value)
    if lease then
      if has(ticket, 'w') then
        -- Always a write, so that a WAIT on this connection covers the lock.
        lease = math.max(lease + 1, ticket.ttl)
        seat(ticket, lease)
      end
      report(ticket, lease)
    elseif enters_nested(ticket) then
      grant_in_reply(ticket)
    elseif not has(ticket, 'b') then
      waiting[#waiting + 1] = ticket
    elseif not holder and (took_over or not foreign_turn) then
      grant_in_reply(ticket)
    end
  end
  return waiting
end

-- changes_nothing reports whether a poll leaves every other ticket as blocked as
-- it was, so that none need be read.
local function changes_nothing(own, waiter)
  if not holder or not waiter or admits(waiter) then return false end
  return not own or own.value == waiter.value and not has(own, 'p')
end

-- serve grants in order of place until someone must wait. The line stands in for
-- the ticket of the channel except. It returns the first of the line left waiting.
local function serve(line, except)
  local at, first, searched = 1, nil, false
  while not foreign_turn and (not holder or members > 0) do
    if not searched then first, searched = oldest(except), true end
    local mine = line[at]
    if mine and (not first or mine.place < first.place) then
      if has(mine, 'p') or not admits(mine) then break end
      grant_in_reply(mine)
      at = at + 1
    elseif first and has(first, 'p') and not holder then
      remove(first)
      searched = false
    elseif first and not has(first, 'p') and admits(first) then
      grant_by_message(first)
      searched = false
    else
      break
    end
  end
  return line[at]
end

-- Stamps are compared as text, since a number loses nanoseconds after 104 days.
local function later(a, b)
  return #a > #b or #a == #b and a > b
end

local function replace_ticket(own, waiter)
  if waiter and queue and not has(waiter, 'u') then
    waiter.flags = has(waiter, 'p') and 'p' or has(waiter, 'f') and 'f' or '-'
    file(waiter)
    if waiter.flags ~= 'p' then reply[4] = waiter.index end
  elseif own and not (waiter and waiter.value == own.value) then
    remove(own)
  end
end

-- A resting key outlives its rest while anyone is queued, so that it passes to the
-- oldest ticket and not to whoever sends SET NX first. Nothing happens in Redis
-- when a rest ends, so every waiter is told to come and learn when that is.
local function keep_resting()
  if verb == 'claim' then -- it can only have added the sender's ticket
    local own = ticket_of(channel)
    if own and redis.call('PTTL', lock) < own.expires - now then redis.call('PEXPIRE', lock, int(own.expires - now)) end
    return
  end
  local expires = rest_ends
  for _, ticket in ipairs(live_tickets()) do
    expires = math.max(expires, ticket.expires)
    if verb == 'rest' and reply[1] == 1 then notify(ticket.channel, 'changed', '') end
  end
  redis.call('PEXPIRE', lock, int(expires - now))
end

local expired = drop_expired()
drop_subject()
local took_over = verb == 'takeover' and reply[1] == 1
local gap_begins = takes_turns and start_turns(every, gap, reply[1] == 1, took_over)

local own = stamp ~= '' and ticket_of(channel) or nil
local waiting = still_waiting(read_line(own), took_over)
local waiter = waiting[1]
if stamp == '' or (own and later(own.stamp, stamp)) then
  serve({}, nil) -- the request does not speak for its locker, or a later one already has
else
  if verb ~= 'claim' or expired or not changes_nothing(own, waiter) then waiter = serve(waiting, channel) end
  replace_ticket(own, waiter)
end

if rest_ends then keep_resting() end
local first = gap_begins and oldest(nil)
if first then notify(first.channel, 'changed', '') end
local retry = takes_turns and end_turns(every, gap)
-- A dead ticket in front may be all that keeps a reader out.
local front = members > 0 and waiter and admits(waiter) and oldest(nil)
if reply[1] == 0 and not seated and not keep_until then require_primary() end -- the step may write nothing
save_holders()
save_queue()

if ARGV[7] then
  reply[2], reply[3] = first_out()
  if front then reply[3] = math.min(reply[3], front.expires - now) end
  if retry and (reply[3] < 0 or retry < reply[3]) then reply[3] = retry end
  local crowd = verb == 'claim' and reply[4] > 0 and #reply == 4 and redis.pcall('HLEN', queue) -- an ACL need not allow it
  if type(crowd) == 'number' then reply[5] = crowd end
end
return with_unsent(reply)
