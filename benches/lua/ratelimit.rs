//! The Lua rivals for rate limits.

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
    // Books a time in one exact window: the limit, the window and the longest wait.
    (
        "reserve",
        timed!(
            "local oldest = redis.call('LINDEX', KEYS[1], ARGV[1] - 1)
             local at = oldest and math.max(now, oldest + ARGV[2]) or now
             if at - now > 0 + ARGV[3] then return {0, at - now} end
             redis.call('LPUSH', KEYS[1], string.format('%d', at))
             if oldest then redis.call('RPOP', KEYS[1]) end
             redis.call('PEXPIREAT', KEYS[1], string.format('%d', at + ARGV[2]))
             return {1, at - now}"
        ),
    ),
    ("refund", "return redis.call('RPOP', KEYS[1]) and 1 or 0"),
];
