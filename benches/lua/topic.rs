//! The Lua rivals for topics.

pub const SCRIPTS: &[(&str, &str)] = &[
    ("publish", "return redis.call('XADD', KEYS[1], 'MAXLEN', ARGV[1], '*', 'message', ARGV[2])"),
    (
        "replay",
        "local entries = redis.call('XRANGE', KEYS[1], '(' .. ARGV[1], '+', 'COUNT', ARGV[2])
         return {#redis.call('XRANGE', KEYS[1], '-', ARGV[1], 'COUNT', '1') == 0 and 1 or 0, entries}",
    ),
    (
        "consume",
        "if ARGV[1] then redis.call('XACK', KEYS[1], 'g', ARGV[1]) end
         local claimed = redis.call('XAUTOCLAIM', KEYS[1], 'g', 'c', '30000', '0', 'COUNT', '1')
         if claimed[2][1] then return {#claimed[3] > 0 and 1 or 0, claimed[2]} end
         local new = redis.call('XREADGROUP', 'GROUP', 'g', 'c', 'COUNT', '1', 'STREAMS', KEYS[1], '>')
         if not new then return {0, {}} end
         return {new[1][2][1][1] == redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', '1')[1][1] and 1 or 0, new[1][2]}",
    ),
];
