//! The Lua rivals for idempotency keys.

pub const SCRIPTS: &[(&str, &str)] = &[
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
];
