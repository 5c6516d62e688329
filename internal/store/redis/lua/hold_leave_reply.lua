-- The end of the script that runs hold_leave.lua and then step.lua.

-- The record is emptied only now, so that a step that fails leaves the hold whole.
if ended_digest then
  redis.call('SET', record, ended_digest .. ' 0' .. earlier_digests, 'PX', RECORD_OUTLIVES_HOLD_BY)
end

-- In place of subject_held, a participant is told whether its own lease still held: 1 if it
-- did, or 2 if it did and a run has finished the hold.
if only_revoked then
  reply[1] = 1
elseif left_in_time then
  reply[1] = hold_finished and 2 or 1
elseif not evicts then
  reply[1] = 0
end
return publish_and_reply(reply)
