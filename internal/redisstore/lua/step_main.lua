-- The end of the step script. For a hold that has a hold token, hold_leave.lua replaces it.

return publish_and_reply(step())
