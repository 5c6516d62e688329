-- The arguments of the step script, which step.go encodes and step.lua explains.
-- A plain release sends only the subject, so the others have defaults.

-- While a slot migrates, an exclusive request may name the lock alone.
local lock, queue, group = KEYS[1], KEYS[2], KEYS[3]

local subject = ARGV[1]              -- the value that the verb acts on
local verb = ARGV[2] or 'release'    -- 'acquire', 'release', 'min_hold', 'evict' or 'takeover'
local channel = ARGV[3] or ''        -- the sender's; for 'evict' and 'takeover', the subject's
local sent_at = ARGV[4] or ''        -- the sender's clock; '' leaves the sender's ticket as it is
local ticket_ttl = ARGV[5]           -- how long a ticket that this request enqueues lives
local options = ARGV[6] or '0'       -- '0', or the four numbers below

local min_hold = 0             -- how long the verb 'min_hold' keeps the key taken
local placeholder_slack_us = 0 -- how far back the placeholder of a limited ticket goes
local turn_every = 0           -- the period of foreign turns; 0 is off
local turn_gap = 0             -- how long a foreign turn leaves the lock free
if options ~= '0' then
  min_hold, placeholder_slack_us, turn_every, turn_gap = string.match(options, '^(%d+) (%d+) (%d+) (%d+)$')
  min_hold, placeholder_slack_us = tonumber(min_hold), tonumber(placeholder_slack_us)
  turn_every, turn_gap = tonumber(turn_every), tonumber(turn_gap)
end

-- The candidates follow, with five arguments each: value, ttl, waited_us, limit, flags.
local FIRST_CANDIDATE, CANDIDATE_ARGS = 7, 5
local candidate_count = ARGV[FIRST_CANDIDATE] and (#ARGV - FIRST_CANDIDATE + 1) / CANDIDATE_ARGS or 0
