-- EXISTS, as a script so that no client routes it to a replica.
return redis.call('EXISTS', KEYS[1])
