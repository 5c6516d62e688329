-- The step script is the only one that grants a lock to a waiter, or changes a ticket. A
-- free lock may be taken with a plain SET NX, and other scripts renew, relay or resume a
-- hold, or release one that nobody waits for.
-- One step removes one value from the lock, grants the lock to whoever is next, and
-- updates the sender's ticket. scripts.go joins it from several files: step_args.lua has
-- the arguments, holders.lua the lock and its group, and queue.lua the tickets.
--
-- A locker (one process) queues its own callers in memory. Redis has just one ticket for
-- each locker, that of its first waiter. A request also carries the sender's candidates:
-- its first waiter, any that could hold together with that one, and the one behind them.
--
-- An example. Locker A holds the lock as a1, and its caller a2 began to wait at time 20.
-- Locker B's caller b1 began to wait at time 10.
--
--   1. B sends 'acquire' with the candidate b1. The lock is taken, so the step enqueues b1
--      as B's ticket, at position 10. B polls to keep that ticket from expiring.
--   2. A sends 'release' of a1, with the candidate a2. The step removes a1, and compares
--      a2 with the oldest ticket. b1 is older, so the lock's value becomes b1 and B is sent
--      a grant message. a2 is enqueued as A's ticket. The key is never free in between, so
--      no newcomer's SET NX can pass the queue.
--   3. B may have died since its last poll. So b1's lease is provisional: it ends when the
--      ticket would have expired. If B is alive, it extends the lease to the full TTL.
--
-- Requests and messages can be lost, late or repeated, and none of that does harm:
--
--   * If the grant message is lost, B's next poll names b1 again. The step finds that b1
--     holds already, and reports the grant in its reply.
--   * If the message is late, B counts the lease from when it sent the ticket, not from
--     when the message came. A late grant is therefore worth less, or nothing.
--   * If the reply to the release is lost, A sends it again. a1 no longer holds, so the
--     second step removes nothing, and b1's grant stands.
--   * If an old poll arrives after a newer one, its sent_at is lower than the stored
--     ticket's, and its candidates are not enqueued.
--
-- The reply, which readStep in step.go reads, is a number from shortcuts.lua or a flat list:
--
--   subject_held    1 if the subject held the lock, and otherwise 0
--   expiring_holder the holder whose lease ends first, or ''; see also step_holder.lua
--   retry_after     how soon something ends that no message will announce, or -1
--   enqueued_index  which candidate is now the sender's ticket, counted from 1, or 0
--
-- and then index, lease and fencing token for each candidate that holds. If a poll was
-- enqueued and no candidate holds, the size of the queue may follow instead.

local grants = {} -- for the reply: index, lease, fencing token, index, ...

-- remove_subject carries out the verb, and reports whether the subject held the lock.
local function remove_subject()
  if verb == 'acquire' then return false end
  if verb == 'takeover' then
    if has_marker() or min_hold_ends_at then return false end
  else
    withdraw(channel, subject)
    -- Any holder in a relay chain can release the key, whichever of them is stored.
    local chain = holder ~= subject and members == 0 and relay_chain_of(subject)
    if chain and chain == relay_chain_of(holder) then subject = holder end
  end

  if not remove_holder(subject) then return false end
  if verb == 'min_hold' then
    start_min_hold(subject)
  elseif verb ~= 'release' and channel ~= '' then
    notify(channel, 'evicted', subject)
  end
  return true
end

-- read_candidates returns the request's candidates as tickets. A position is Redis's
-- time less the time waited, so no client's wall clock matters. A request that was slow
-- on its way gives too late a position, so a waiter keeps the earliest that it has had.
local function read_candidates(own_ticket)
  local candidates, next_position = {}, now_us
  for index = candidate_count, 1, -1 do
    local first = FIRST_CANDIDATE + (index - 1) * CANDIDATE_ARGS
    local value, ttl, waited_us, limit, flags = unpack(ARGV, first, first + CANDIDATE_ARGS - 1)
    local candidate = {
      index = index,
      channel = channel,
      position = math.max(now_us - waited_us, 0),
      next_position = next_position,
      enqueued_at = now,
      expires_at = now + ticket_ttl,
      sent_at = sent_at,
      ttl = tonumber(ttl),
      limit = tonumber(limit),
      flags = flags,
      value = value,
    }
    local is_enqueued = own_ticket and own_ticket.value == value and not has(own_ticket, PLACEHOLDER)
    if is_enqueued then candidate.position = math.min(candidate.position, own_ticket.position) end
    if candidate.limit > EXCLUSIVE then candidate.next_position = next_position + placeholder_slack_us end
    -- Readers need no order among themselves, so next_position skips them.
    if candidate.limit ~= SHARED or has(candidate, PLACEHOLDER) then next_position = candidate.position end
    candidates[index] = candidate
  end
  return candidates
end

local function can_enter(ticket)
  return not turn_due and has_room(ticket)
end

local function add_grant_to_reply(candidate, lease)
  local n = #grants
  grants[n + 1], grants[n + 2], grants[n + 3] = candidate.index, lease, next_fencing_token(candidate)
end

-- A provisional lease ends when the ticket would have expired. So any number of waiters
-- that die together delay the queue by one ticket TTL at most.
local function provisional_lease(ticket)
  return math.min(ticket.ttl, ticket.expires_at - now)
end

local function grant_in_reply(candidate)
  local lease = has(candidate, FULL_LEASE) and candidate.ttl or provisional_lease(candidate)
  if verb == 'takeover' then
    -- A takeover names its victim's channel and not its own, so search for the winner's ticket.
    for _, ticket in ipairs(live_tickets()) do withdraw(ticket.channel, candidate.value) end
  end
  add_holder(candidate, lease)
  add_grant_to_reply(candidate, lease)
end

-- grant_by_message grants the lock to another locker's ticket. A shared or limited grant
-- leaves a placeholder in the queue, for this reason:
--
--   1. Locker B has a reader and then a writer waiting. Its ticket is the reader's.
--   2. The step grants that ticket, and goes on to the next: a later reader in locker C.
--   3. That reader would pass B's writer, which Redis has not been told of yet.
--
-- The placeholder stands at the writer's position until B sends its next ticket.
local function grant_by_message(ticket)
  local lease = provisional_lease(ticket)
  dequeue(ticket)
  add_holder(ticket, lease)
  -- The locker counts the lease from the ticket's sent_at, which was before it was enqueued.
  local lease_since_enqueued = now - ticket.enqueued_at + lease
  notify(ticket.channel, 'grant', ticket.value, ticket.sent_at, lease_since_enqueued, next_fencing_token(ticket))
  if ticket.limit ~= EXCLUSIVE then
    ticket.position, ticket.flags = ticket.next_position, PLACEHOLDER
    enqueue(ticket)
  end
end

-- grant_outside_queue deals with the candidates that do not depend on the queue's order:
-- those that hold already, are nested, or barge. It returns the others.
local function grant_outside_queue(candidates, took_over)
  local waiting = {}
  for _, candidate in ipairs(candidates) do
    local lease = lease_of(candidate.value)
    if lease then -- an earlier grant, whose message or reply may have been lost
      if has(candidate, FULL_LEASE) then
        -- The extra millisecond makes this a write, so that a WAIT on this connection covers the lock.
        lease = math.max(lease + 1, candidate.ttl)
        add_holder(candidate, lease)
      end
      add_grant_to_reply(candidate, lease)
    elseif enters_nested(candidate) then
      grant_in_reply(candidate)
    elseif has(candidate, BARGING) then
      -- The winner of a takeover is a barging candidate. Its victim is gone, so it must not lose now.
      local held_back = turn_due and not took_over
      if not holder and not held_back then grant_in_reply(candidate) end
    else
      waiting[#waiting + 1] = candidate
    end
  end
  return waiting
end

-- poll_changes_nothing reports whether a poll leaves every ticket as blocked as it was, so
-- that the queue need not be read. That is so if the sender's first waiter cannot enter,
-- and the poll does not take away a ticket that others were waiting behind.
local function poll_changes_nothing(own_ticket, first_waiter)
  if not holder or not first_waiter or can_enter(first_waiter) then return false end
  if not own_ticket then return true end
  return own_ticket.value == first_waiter.value and not has(own_ticket, PLACEHOLDER)
end

-- grant_in_order grants the lock by position, among the candidates and the stored tickets,
-- until the next in turn cannot enter. The candidates stand in for the ticket of
-- ignored_channel. It returns the first candidate that is left waiting, or nil.
local function grant_in_order(candidates, ignored_channel)
  local index = 1
  local oldest, oldest_known = nil, false
  while not turn_due do
    local held_exclusively = holder and members == 0
    if held_exclusively then break end
    if not oldest_known then oldest, oldest_known = oldest_ticket(ignored_channel), true end
    local candidate = candidates[index]
    local candidate_is_next = candidate and (not oldest or candidate.position < oldest.position)
    if candidate_is_next then
      if has(candidate, PLACEHOLDER) or not can_enter(candidate) then break end
      grant_in_reply(candidate)
      index = index + 1
    elseif not oldest then
      break
    elseif has(oldest, PLACEHOLDER) then
      -- A placeholder keeps later tickets out of a group, but never keeps a free lock idle.
      if holder then break end
      dequeue(oldest)
      oldest_known = false
    elseif can_enter(oldest) then
      grant_by_message(oldest)
      oldest_known = false
    else
      break
    end
  end
  return candidates[index]
end

-- is_later compares two send times as text, since a Lua number loses nanoseconds after 104 days.
local function is_later(a, b)
  if #a ~= #b then return #a > #b end
  return a > b
end

-- replace_ticket makes first_waiter the sender's ticket, or removes a ticket that is no
-- longer wanted. It returns the reply's enqueued_index.
local function replace_ticket(own_ticket, first_waiter)
  if not first_waiter or not queue or has(first_waiter, NO_ENQUEUE) then
    local still_wanted = own_ticket and first_waiter and first_waiter.value == own_ticket.value
    if own_ticket and not still_wanted then dequeue(own_ticket) end
    return 0
  end
  if has(first_waiter, PLACEHOLDER) then
    first_waiter.flags = PLACEHOLDER
    enqueue(first_waiter)
    return 0
  end
  first_waiter.flags = has(first_waiter, FENCED) and FENCED or '-'
  enqueue(first_waiter)
  return first_waiter.index
end

-- keep_key_for_waiters makes the key outlive its minimum hold while any ticket lives.
-- If the key simply expired, the first SET NX would get it, and not the oldest ticket.
-- No script runs when a minimum hold ends, so when one begins every waiter is told to
-- poll, and learns from retry_after when to come back.
local function keep_key_for_waiters(min_hold_began)
  if verb == 'acquire' then -- it can have added only the sender's ticket
    local own_ticket = ticket_of(channel)
    if own_ticket and redis.call('PTTL', lock) < own_ticket.expires_at - now then
      redis.call('PEXPIRE', lock, int(own_ticket.expires_at - now))
    end
    return
  end
  local expires_at = min_hold_ends_at
  for _, ticket in ipairs(live_tickets()) do
    expires_at = math.max(expires_at, ticket.expires_at)
    if min_hold_began then notify(ticket.channel, 'changed', '') end
  end
  redis.call('PEXPIRE', lock, int(expires_at - now))
end

-- The step itself starts here. It is not a function, since capturing all of the above
-- would cost every call. The file that comes next returns its reply.

-- 1. Remove the holders that have expired, and the subject.
local some_expired = drop_expired()
local subject_held = remove_subject()
local took_over = verb == 'takeover' and subject_held
local gives_turns = turn_every > 0 and queue
local gap_begins = gives_turns and load_turns(subject_held, took_over)

-- 2. Grant the lock, and update the sender's ticket.
local carries_queue = sent_at ~= ''
local own_ticket = carries_queue and ticket_of(channel) or nil
local waiting = grant_outside_queue(read_candidates(own_ticket), took_over)
local first_waiter, enqueued_index = waiting[1], 0
local superseded = own_ticket and is_later(own_ticket.sent_at, sent_at)
if carries_queue and not superseded then
  local is_idle_poll = verb == 'acquire' and not some_expired and poll_changes_nothing(own_ticket, first_waiter)
  if not is_idle_poll then first_waiter = grant_in_order(waiting, channel) end
  enqueued_index = replace_ticket(own_ticket, first_waiter)
else
  grant_in_order({}, nil)
end

-- 3. Prepare for what will end with no message: a minimum hold, the gap of a foreign
-- turn, or the ticket of a dead waiter that is all that keeps a candidate out of a group.
if min_hold_ends_at then keep_key_for_waiters(verb == 'min_hold' and subject_held) end
if gap_begins then -- every waiter is told, since the oldest may give up before the gap ends
  for _, ticket in ipairs(live_tickets()) do notify(ticket.channel, 'changed', '') end
end
local turn_retry_after = gives_turns and save_turns()
local only_queue_blocks = members > 0 and first_waiter and can_enter(first_waiter)
local blocking_ticket = only_queue_blocks and oldest_ticket(nil)

-- 4. Make the remaining writes.
local writes = subject_held or lease_written or keep_queue_until
if not writes then require_primary() end
save_holders()
save_queue()

-- 5. Reply. Only a sender with candidates needs to know who holds, and for how long.
local expiring_holder, retry_after = '', -1
if candidate_count > 0 then
  expiring_holder, retry_after = first_to_expire()
  if blocking_ticket then retry_after = math.min(retry_after, blocking_ticket.expires_at - now) end
  if turn_retry_after then
    retry_after = retry_after < 0 and turn_retry_after or math.min(retry_after, turn_retry_after)
  end
end
local reply = {subject_held and 1 or 0, expiring_holder, retry_after, enqueued_index, unpack(grants)}
local is_refused_poll = verb == 'acquire' and enqueued_index > 0 and #grants == 0
if is_refused_poll then
  local waiting_lockers = redis.pcall('HLEN', queue) -- an ACL need not allow it
  if type(waiting_lockers) == 'number' then reply[#reply + 1] = waiting_lockers end
end
