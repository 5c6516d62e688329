-- Reads a lock without changing it. The reply has two or three flat lists:
--
--   holders  value, lease left (-1 if the key never expires), ...
--   waiters  value, microseconds waited, ...
--   reports  locker id, text, when written, age, ...; only if their key was given

-- While a slot migrates, the caller names only the keys that Redis will serve together.
local lock, queue, group, reports_key = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
if #KEYS == 2 then queue, group = nil, KEYS[2] end
local source = ARGV[1] -- 'primary' if a replica must not answer

if source == 'primary' then require_primary() end

local function append(list, first, second)
  list[#list + 1] = first
  list[#list + 1] = second
end

local holders = {}
local holder = redis.call('GET', lock)
local has_marker = holder == SHARED_MARKER or holder == LIMITED_MARKER
local members = has_marker and group and redis.call('ZRANGE', group, 0, -1, 'WITHSCORES') or {}
if #members > 0 then
  for i = 1, #members, 2 do
    local value, lease_left = members[i], members[i + 1] - now
    if lease_left > 0 then append(holders, value, lease_left) end
  end
elseif holder then
  local min_hold_ends_at = min_hold_end(holder)
  if not min_hold_ends_at then
    append(holders, holder, redis.call('PTTL', lock))
  elseif min_hold_ends_at > now then
    append(holders, holder, min_hold_ends_at - now)
  end
end

local waiters = {}
local queue_fields = queue and redis.call('HGETALL', queue) or {}
for i = 1, #queue_fields, 2 do
  local ticket = decode_ticket(queue_fields[i], queue_fields[i + 1])
  if ticket and ticket.expires_at > now and not has(ticket, PLACEHOLDER) then
    append(waiters, ticket.value, now_us - ticket.position)
  end
end
if not reports_key then return {holders, waiters} end

local reports = {}
local report_fields = redis.call('HGETALL', reports_key)
for i = 1, #report_fields, 2 do
  local locker_id = report_fields[i]
  local written_at, text = string.match(report_fields[i + 1], '^(%d+) (.*)')
  if written_at then
    append(reports, locker_id, text)
    append(reports, tonumber(written_at), math.max(now - written_at, 0))
  end
end
return {holders, waiters, reports}
