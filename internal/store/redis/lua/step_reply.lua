-- The end of the step script. After hold_leave.lua, hold_leave_reply.lua replaces it.

return publish_and_reply(reply)
