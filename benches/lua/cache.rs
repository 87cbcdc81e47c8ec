//! The Lua rivals for the cache.

pub const SCRIPTS: &[(&str, &str)] = &[
    // A hash of value, load time and loader's token, with early refresh.
    (
        "cacheget",
        "local entry = redis.call('HMGET', KEYS[1], 'v', 'd', 't')
         if entry[1] and (entry[3] or redis.call('PTTL', KEYS[1]) > -entry[2] * math.log(math.random())) then
           return {'hit', entry[1], false}
         end
         if entry[3] then return {'busy', false, false} end
         redis.call('HSET', KEYS[1], 't', ARGV[1])
         if entry[1] then return {'refresh', entry[1], ARGV[1]} end
         redis.call('PEXPIRE', KEYS[1], '10000')
         return {'miss', false, ARGV[1]}",
    ),
    // The same for each key.
    (
        "cachemget",
        "local call, log, random, rows = redis.call, math.log, math.random, {}
         for n, key in ipairs(KEYS) do
           local entry = call('HMGET', key, 'v', 'd', 't')
           if entry[1] and (entry[3] or call('PTTL', key) > -entry[2] * log(random())) then
             rows[n] = {'hit', entry[1], false}
           elseif entry[3] then
             rows[n] = {'busy', false, false}
           else
             call('HSET', key, 't', ARGV[1])
             if not entry[1] then call('PEXPIRE', key, '10000') end
             rows[n] = {entry[1] and 'refresh' or 'miss', entry[1], ARGV[1]}
           end
         end
         return rows",
    ),
    (
        "cacheset",
        "if ARGV[3] and redis.call('HGET', KEYS[1], 't') ~= ARGV[3] then return 0 end
         redis.call('HDEL', KEYS[1], 't')
         redis.call('HSET', KEYS[1], 'v', ARGV[1], 'd', '1')
         return redis.call('PEXPIRE', KEYS[1], ARGV[2])",
    ),
];
