-- The end of the script that runs hold_leave.lua and then step.lua.

-- The record is emptied only now, so that a step that fails leaves the hold whole.
if ended_digest then
  redis.call('SET', record, ended_digest .. ' 0' .. earlier_digests, 'PX', RECORD_OUTLIVES_HOLD_BY)
end

-- In place of subject_held, a participant is told whether its own lease still held.
if not evicts then reply[1] = left_in_time and 1 or 0 end
return publish_and_reply(reply)
