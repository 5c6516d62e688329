-- Comes before the step when a party leaves, and when a holder is evicted. If that
-- ends a hold, its value becomes the step's subject, and the step passes the lock on.
-- Otherwise the subject stays the plain value, which only a late claim can have stored.

local ended_digest -- of the hold that this request ends

local function end_hold(digest)
  subject, ended_digest = holder, digest
end

-- The victim may have been named before its hold had a token. The step tells the
-- first holder, on the channel that the request names.
local function evict_parties()
  local digest = digest_of(holder)
  if not digest or holder ~= subject and holder ~= subject .. ':hold=' .. digest then return end
  load_record(digest)
  if verb == 'takeover' and only_min_hold() then
    subject = 'weblock:none'
    return
  end
  local channels = string.match(ARGV[3], '^.*:')
  for _, entry in ipairs(entries) do
    local locker = channels and entry.kind == 'h' and live(entry) and string.match(entry.id, '^(%x+)%.')
    if locker then notify(channels .. locker, 'evicted', entry.id) end
  end
  end_hold(digest)
end

-- leave_hold reports whether the party left, now or before, while its lease lasted.
local function leave_hold()
  if not open_hold() then return false end
  local own, index = find_entry(request.party)
  if live(own) then
    for i = 1, request.unparks == '1' and index or 0 do
      if entries[i].kind == 'p' then entries[i].kind = 'x' end
    end
    own.kind = 'x'
    park()
  elseif not own then
    own = add_entry('l', request.party, now) -- its Resume may still be on its way
  elseif own.kind == 'h' then
    own.kind = 'l'
  end

  local count, last = count_live()
  if count == 0 then
    local rest_ms = math.max(min_hold_ends - now, 0)
    verb, options = rest_ms > 0 and 'rest' or 'release', string.gsub(options, '^%d+', int(rest_ms))
    end_hold(request.digest)
  else
    last = math.max(last, min_hold_ends)
    save_hold(last - now)
    -- The key may now expire sooner than its waiters were told.
    local first = oldest(ARGV[3])
    if first and first.expires > last then notify(first.channel, 'changed', '') end
  end
  return own.kind == 'x'
end

local evicts, held = verb == 'evict' or verb == 'takeover', nil
if evicts then evict_parties() else held = leave_hold() end

-- The step ends by calling this. The record is emptied only now, so that a step that
-- fails leaves the hold whole.
local finish = with_unsent
local function with_unsent(reply)
  if ended_digest then redis.call('SET', record, ended_digest .. ' 0' .. earlier, 'PX', HOLD_MEMORY) end
  -- A party is told whether it held, and not whether the lock was freed.
  if not evicts then reply[1] = held and 1 or 0 end
  return finish(reply)
end

