//! The rivals in Lua: the cheapest scripts we could write with the module's guarantees.
//!
//! Each takes the time from the server, as the module does, except where the job allows a TTL to
//! stand in for it. Tokens come from the client, which saves the script making them.

/// Defines `now`, in milliseconds.
macro_rules! timed {
    ($body:literal) => {
        concat!("local t = redis.call('TIME') local now = t[1] * 1000 + math.floor(t[2] / 1000)\n", $body)
    };
}

pub const SCRIPTS: &[(&str, &str)] = &[
    // All-or-nothing exact windows, a list of times for each: keys, then limit and window pairs.
    (
        "windows",
        timed!(
            "for i = 1, #KEYS do
               local oldest = redis.call('LINDEX', KEYS[i], ARGV[2 * i - 1] - 1)
               if oldest and oldest + ARGV[2 * i] > now then return {0, oldest + ARGV[2 * i] - now} end
             end
             now = string.format('%d', now)
             for i = 1, #KEYS do
               if redis.call('LPUSH', KEYS[i], now) > 0 + ARGV[2 * i - 1] then redis.call('RPOP', KEYS[i]) end
               redis.call('PEXPIRE', KEYS[i], ARGV[2 * i])
             end
             return {1, 0}"
        ),
    ),
    (
        "gcra",
        "local t = redis.call('TIME') local now = t[1] * 1000000 + t[2]
         local window = ARGV[2] * 1000 local step = window / ARGV[1]
         local due = math.max(tonumber(redis.call('GET', KEYS[1])) or now, now) + step
         if due - now > window then return {0, 0, (due - now - window) / 1000, (due - step - now) / 1000} end
         redis.call('SET', KEYS[1], string.format('%d', due), 'PX', string.format('%d', (due - now) / 1000 + 1))
         return {1, (window - due + now) / step, 0, (due - now) / 1000}",
    ),
    (
        "fixed",
        "local used = redis.call('INCR', KEYS[1])
         if used == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
         if used > 0 + ARGV[1] then redis.call('DECR', KEYS[1]) return {0, 0, redis.call('PTTL', KEYS[1])} end
         return {1, ARGV[1] - used, redis.call('PTTL', KEYS[1])}",
    ),
    ("refund", "return redis.call('RPOP', KEYS[1]) and 1 or 0"),
    ("lock", "if redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then return {ARGV[1], redis.call('INCR', KEYS[2])} end"),
    ("release", "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0"),
    ("extend", "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('PEXPIRE', KEYS[1], ARGV[2]) end return 0"),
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
    (
        "cacheset",
        "if ARGV[3] and redis.call('HGET', KEYS[1], 't') ~= ARGV[3] then return 0 end
         redis.call('HDEL', KEYS[1], 't')
         redis.call('HSET', KEYS[1], 'v', ARGV[1], 'd', '1')
         return redis.call('PEXPIRE', KEYS[1], ARGV[2])",
    ),
    // A string: P, deadline and token while in progress; D and the result afterwards.
    (
        "begin",
        "local record = redis.call('GET', KEYS[1])
         if record and record:byte() == 68 then return {'done', record:sub(2), false} end
         local t = redis.call('TIME') local now = t[1] * 1000 + math.floor(t[2] / 1000)
         if record and now < 0 + record:sub(2, 14) then return {'busy', false, false} end
         redis.call('SET', KEYS[1], string.format('P%d%s', now + 60000, ARGV[1]), 'PX', '86460000')
         return {record and 'takeover' or 'new', false, ARGV[1]}",
    ),
    (
        "commit",
        "local record = redis.call('GET', KEYS[1])
         if not record or record:byte() ~= 80 or record:sub(15) ~= ARGV[1] then return 0 end
         redis.call('SET', KEYS[1], 'D' .. ARGV[2], 'KEEPTTL')
         return 1",
    ),
    (
        "feedpush",
        "local t = redis.call('TIME') local now = t[1] * 1000000 + t[2]
         local cap, last = 0 + ARGV[1], tostring(-1 - ARGV[1])
         for i = 1, #KEYS do
           local top = redis.call('ZRANGE', KEYS[i], '-1', '-1', 'WITHSCORES')[2]
           redis.call('ZADD', KEYS[i], string.format('%d', math.max(now, top and top + 1 or 0)), ARGV[2])
           if redis.call('ZREMRANGEBYRANK', KEYS[i], '0', last) == 0 then cap = redis.call('ZCARD', KEYS[i]) end
         end
         return #KEYS > 1 and #KEYS or cap",
    ),
    (
        "feedread",
        "local rows = redis.call('ZREVRANGEBYSCORE', KEYS[1], ARGV[2], '-inf', 'WITHSCORES', 'LIMIT', '0', ARGV[1])
         local page = {}
         for i = 1, #rows, 2 do page[#page + 1] = {rows[i], 0 + rows[i + 1]} end
         return {rows[#rows], page}",
    ),
    (
        "boardadd",
        "local score = ARGV[1]
         if redis.call('ZADD', KEYS[1], 'GT', 'CH', score, ARGV[2]) == 0 then score = redis.call('ZSCORE', KEYS[1], ARGV[2]) end
         return {redis.call('ZCOUNT', KEYS[1], '(' .. score, '+inf') + 1, score, redis.call('ZCARD', KEYS[1])}",
    ),
    (
        "boardread",
        "local from = ARGV[3] and math.max(0, math.min(redis.call('ZREVRANK', KEYS[1], ARGV[3]) - math.floor(ARGV[1] / 2),
           redis.call('ZCARD', KEYS[1]) - ARGV[1])) or 0 + ARGV[2]
         local rows = redis.call('ZREVRANGE', KEYS[1], from, from + ARGV[1] - 1, 'WITHSCORES')
         local page, rank = {}, from > 0 and redis.call('ZCOUNT', KEYS[1], '(' .. rows[2], '+inf') + 1 or 1
         for i = 1, #rows, 2 do
           if i > 1 and rows[i + 1] ~= rows[i - 1] then rank = from + #page + 1 end
           page[#page + 1] = {rank, rows[i], rows[i + 1]}
         end
         return page",
    ),
    // Keys: jobs (a hash), ready and leased (sorted sets). An id starts with its priority.
    (
        "push",
        "local id = string.format('%s:%012d', ARGV[2], redis.call('HINCRBY', KEYS[1], 'next', '1'))
         redis.call('HSET', KEYS[1], id, ARGV[1])
         redis.call('ZADD', KEYS[2], '-' .. ARGV[2], id)
         return id",
    ),
    (
        "pop",
        timed!(
            "local id = redis.call('ZRANGEBYSCORE', KEYS[3], '-inf', string.format('%d', now), 'LIMIT', '0', '1')[1]
             if id then redis.call('ZREM', KEYS[3], id) redis.call('ZADD', KEYS[2], '-' .. id:match('%d+'), id) end
             id = redis.call('ZPOPMIN', KEYS[2])[1]
             if not id then return {} end
             redis.call('ZADD', KEYS[3], string.format('%d', now + 60000), id)
             redis.call('HSET', KEYS[1], 't' .. id, ARGV[1])
             return {{id, redis.call('HGET', KEYS[1], id), id .. '/' .. ARGV[1]}}"
        ),
    ),
    (
        "ack",
        "local id, token = ARGV[1]:match('(.*)/(.*)')
         if redis.call('HGET', KEYS[1], 't' .. id) ~= token then return 0 end
         redis.call('HDEL', KEYS[1], id, 't' .. id)
         if redis.call('ZREM', KEYS[3], id) == 0 then redis.call('ZREM', KEYS[2], id) end
         return 1",
    ),
    ("publish", "return redis.call('XADD', KEYS[1], 'MAXLEN', ARGV[1], '*', 'message', ARGV[2])"),
    (
        "replay",
        "local entries = redis.call('XRANGE', KEYS[1], '(' .. ARGV[1], '+', 'COUNT', ARGV[2])
         return {#redis.call('XRANGE', KEYS[1], '-', ARGV[1], 'COUNT', '1') == 0 and 1 or 0, entries}",
    ),
    (
        "consume",
        "local claimed = redis.call('XAUTOCLAIM', KEYS[1], 'g', 'c', '30000', '0', 'COUNT', '1')
         if claimed[2][1] then return {#claimed[3] > 0 and 1 or 0, claimed[2]} end
         local new = redis.call('XREADGROUP', 'GROUP', 'g', 'c', 'COUNT', '1', 'STREAMS', KEYS[1], '>')
         if not new then return {0, {}} end
         return {new[1][2][1][1] == redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', '1')[1][1] and 1 or 0, new[1][2]}",
    ),
];

/// The scripts of the `limits` package, read from the folder that `LIMITS_LUA` names.
pub const FROM_LIMITS: [&str; 2] = ["acquire_moving_window", "acquire_sliding_window"];
