//! The Lua rivals for feeds.

pub const SCRIPTS: &[(&str, &str)] = &[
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
];
