//! The Lua rivals for queues.

pub const SCRIPTS: &[(&str, &str)] = &[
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
];
