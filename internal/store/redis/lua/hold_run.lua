-- A run is a participant that joins only while no other is at work. It takes over the hold's
-- parking, whose clock then stands still. For example, with 60 s of parking left:
--
--   1. The run starts, with a lease of 30 s. Its entry records the 60 s as parking_left. The
--      parkings that it found are replaced by its own, which ends 60 s after its lease.
--   2. Each renewal moves that parking on. So if the run's process dies, the hold is left
--      parked for 60 s, though no script runs then. Weblock's release 2 sees an ordinary parking.
--   3. If the run fails, its parking is set to end 60 s from now. If it succeeds, it finishes the hold.
--
-- Those who resume during a run neither end nor replace its parking: a script takes it out of
-- the entries before it serves a request, and puts it back last.

local channel_prefix = string.match(string.sub(record, 1, #record - #lock), '^(.*~)p{%d+}$') .. 'locker:'

local function locker_of(participant_id)
  if participant_id == 'first' then return string.match(holder, ':pid=%d+:random=(%x+):') end
  return string.match(participant_id, '^(%x+)%.')
end

-- parking_id_of names a run's own parking. The parkings that a participant asks for count from 1.
local function parking_id_of(run)
  return run.id .. '/0'
end

local function run_at_work()
  for _, entry in ipairs(entries) do
    if entry.attempt > 0 and is_at_work(entry) then return entry end
  end
end

local function remove_parking_of(run)
  local _, index = find_entry(parking_id_of(run))
  if index then table.remove(entries, index) end
end

-- restart_parking has the clock of a run's parking go on from the given time.
local function restart_parking(run, from)
  remove_parking_of(run)
  if run.parking_left > 0 and not hold_finished then add_entry(PARKING, parking_id_of(run), from + run.parking_left) end
end

local function take_out_run_parking()
  local run = run_at_work()
  if run then remove_parking_of(run) end
end

local function put_back_run_parking()
  local run = run_at_work()
  if run then restart_parking(run, run.ends_at) end
end

-- A run whose lease has run out may still finish the hold, unless it was revoked or another run
-- has begun. Its began_at, which nobody reads once it is no longer at work, is 0 in those cases.
local function forbid_late_finish(run)
  run.began_at = 0
end

local function may_finish_late(entry)
  return entry.attempt > 0 and entry.began_at ~= 0
end

-- begin_run gives a new entry the hold's parkings, and a fencing token if the hold has them.
-- Nobody else has been given one since the first holder, so the queue's need not be read.
local function begin_run(run)
  for _, entry in ipairs(entries) do
    if entry.kind == PARKING then run.parking_left = math.max(run.parking_left, entry.ends_at - now) end
    if entry.attempt > 0 and entry ~= run then forbid_late_finish(entry) end
  end
  end_parkings(#entries)
  if participant.fence > 0 then hold_fence = math.max(hold_fence + 1, participant.fence + 1, now_us) end
end

-- count_victims returns how many of these participants the request is meant for.
local function count_victims(at_work)
  local count = 0
  for _, entry in ipairs(at_work) do
    if victims and victims[entry.id] then count = count + 1 end
  end
  return count
end

-- revoke_leases ends the participants' leases as if they had run out, and tells their lockers.
local function revoke_leases(at_work)
  for _, entry in ipairs(at_work) do
    entry.ends_at = now
    if entry.attempt > 0 then
      restart_parking(entry, now)
      forbid_late_finish(entry)
    end
    -- For the first holder, 'evicted' would also end its locker's later participants, such as
    -- the run that is taking over. But weblock's release 2 knows no other message.
    local kind = entry.began_at and 'revoked' or 'evicted'
    local locker_id = locker_of(entry.id)
    if locker_id then notify(channel_prefix .. locker_id, kind, entry.id == 'first' and holder or entry.id) end
  end
end

local function add_waiting_locker()
  local own_id = locker_of(participant.id)
  for _, locker_id in ipairs(waiting_lockers) do
    if locker_id == own_id then return end
  end
  if #waiting_lockers >= MAX_WAITING_LOCKERS then table.remove(waiting_lockers, 1) end
  table.insert(waiting_lockers, own_id)
end

-- wake_waiting_lockers also forgets them. A run that must go on waiting is added again.
local function wake_waiting_lockers()
  for _, locker_id in ipairs(waiting_lockers) do notify(channel_prefix .. locker_id, 'changed', '') end
  waiting_lockers = {}
end
