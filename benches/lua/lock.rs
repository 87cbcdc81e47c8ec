//! The Lua rivals for locks.

pub const SCRIPTS: &[(&str, &str)] = &[
    (
        "lock",
        "if redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then return {ARGV[1], redis.call('INCR', KEYS[2])} end",
    ),
    ("release", "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0"),
    // The last key is the fence's.
    (
        "lockall",
        "local last = #KEYS - 1
         if redis.call('EXISTS', unpack(KEYS, 1, last)) > 0 then return false end
         for i = 1, last do redis.call('SET', KEYS[i], ARGV[1], 'PX', ARGV[2]) end
         return {ARGV[1], redis.call('INCR', KEYS[#KEYS])}",
    ),
    (
        "releaseall",
        "local tokens, held = redis.call('MGET', unpack(KEYS)), {}
         for i = 1, #KEYS do if tokens[i] == ARGV[1] then held[#held + 1] = KEYS[i] end end
         return held[1] and redis.call('DEL', unpack(held)) or 0",
    ),
    (
        "extend",
        "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('PEXPIRE', KEYS[1], ARGV[2]) end return 0",
    ),
];
