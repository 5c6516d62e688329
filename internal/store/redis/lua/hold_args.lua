-- The arguments of the three scripts that know of hold tokens, which hold.go encodes.
-- The record is the last key, and the participant is the last argument. What comes
-- before them is laid out as in step_args.lua.

local lock, record = KEYS[1], KEYS[#KEYS]
local subject = ARGV[1] -- the first holder's value, without the digest
local verb = ARGV[2]

local participant = {}
do
  local digest, id, creates_hold, min_hold, parking_id, parking_ttl, ends_parkings, ttl =
    string.match(ARGV[#ARGV], '^(%S+) (%S+) (%d) (%d+) (%S+) (%d+) (%d) (%d+)$')
  participant.digest = digest                               -- of its hold token
  participant.id = id
  participant.ttl = tonumber(ttl)                           -- the lease that it wants; 0 only asks
  participant.creates_hold = creates_hold == '1'            -- the hold may have no record yet
  participant.min_hold = tonumber(min_hold)                 -- for a record that it creates
  participant.parking_id = parking_id ~= '-' and parking_id -- of a parking to add
  participant.parking_ttl = tonumber(parking_ttl)
  participant.ends_parkings = ends_parkings == '1'          -- those that were there when it joined
end

-- Hide the last argument, so that the step does not take it for a candidate.
local ARGV = {unpack(ARGV, 1, #ARGV - 1)}

local holder = redis.call('GET', lock) -- the lock's value, or false while it is free
