-- The arguments of the two scripts that change a hold's record, which hold.go encodes.
-- The record is the last key, and the participant is the last argument. What comes
-- before them is laid out as in step_args.lua.

local lock, record = KEYS[1], KEYS[#KEYS]
local subject = ARGV[1] -- the first holder's value, without the digest
local verb = ARGV[2]

local participant = {}
local victims        -- the ids of the participants that the request is meant for, as a set; or nil
local keeps_parkings -- whether an eviction ends only the leases
local or_parked      -- whether an eviction that has victims also ends a hold in which nobody is at work
do
  local words = {}
  for word in string.gmatch(ARGV[#ARGV], '%S+') do words[#words + 1] = word end
  local function next_word() return table.remove(words, 1) end
  local function next_number() return tonumber(next_word()) end
  local function next_flag() return next_word() == '1' end
  local function next_optional()
    local word = next_word()
    return word ~= '-' and word
  end
  participant.digest = next_word()          -- of its hold token
  participant.id = next_word()
  participant.creates_hold = next_flag()    -- the hold may have no record yet
  participant.min_hold = next_number()      -- for a record that it creates
  participant.parking_id = next_optional()  -- of a parking to add
  participant.parking_ttl = next_number()
  participant.ends_parkings = next_flag()   -- those that were there when it joined
  participant.ttl = next_number()           -- the lease that it wants; 0 only asks
  participant.worked = next_number()        -- how long it has held, for a record that it creates
  participant.value = next_optional() or '' -- its own, escaped
  participant.fence = next_number()         -- the fencing token in its hold token, or 0
  participant.attempt = next_number()       -- numbers its requests to start a run, from 1
  participant.finishes = next_flag()        -- it is a run whose work has succeeded
  keeps_parkings = next_flag()
  or_parked = next_flag()
  local victim_ids = next_optional()
  if victim_ids then
    victims = {}
    for id in string.gmatch(victim_ids, '[^,]+') do victims[id] = true end
  end
end

-- Hide the last argument, so that the step does not take it for a candidate.
local ARGV = {unpack(ARGV, 1, #ARGV - 1)}

local holder = redis.call('GET', lock) -- the lock's value, or false while it is free
