//! The Lua rivals for boards.

pub const SCRIPTS: &[(&str, &str)] = &[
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
    (
        "firstwins",
        "local score = math.floor((redis.call('ZSCORE', KEYS[1], ARGV[2]) or 0) + 0.5) + ARGV[1]
         local whole = string.format('%d', score)
         local last = redis.call('ZRANGEBYSCORE', KEYS[1], score - 0.5, whole, 'WITHSCORES', 'LIMIT', '0', '1')[2]
         redis.call('ZADD', KEYS[1], last and math.max(last - 2 ^ -20, score - 0.5) or whole, ARGV[2])
         return {redis.call('ZREVRANK', KEYS[1], ARGV[2]) + 1, whole, redis.call('ZCARD', KEYS[1])}",
    ),
    (
        "friends",
        "local scores, page = redis.call('ZMSCORE', KEYS[1], unpack(ARGV)), {}
         for i = 1, #ARGV do
           if scores[i] then
             page[#page + 1] = {redis.call('ZCOUNT', KEYS[1], '(' .. scores[i], '+inf') + 1, ARGV[i], scores[i]}
           end
         end
         table.sort(page, function(a, b) return a[1] < b[1] end)
         return page",
    ),
];
