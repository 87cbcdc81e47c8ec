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
    // Reads each feed only as far as it must. After the first page, it drops members that have a newer stamp.
    (
        "feedmerge",
        "local count, heads, met, page = 0 + ARGV[1], {}, {}, {}
         local function head(key, below)
           local row = redis.call('ZREVRANGEBYSCORE', key, below, '-inf', 'WITHSCORES', 'LIMIT', '0', '1')
           if row[1] then row[3], row[4] = key, 0 + row[2] return row end
         end
         for i = 1, #KEYS do heads[#heads + 1] = head(KEYS[i], ARGV[2]) end
         table.sort(heads, function(a, b) return a[4] < b[4] end)
         while #page <= count and heads[1] do
           local rows, names = {}, {}
           while #page + #rows <= count and heads[1] do
             local row = table.remove(heads)
             if not met[row[1]] then met[row[1]], names[#rows + 1], rows[#rows + 1] = true, row[1], {row[1], row[4]} end
             local after, at = head(row[3], '(' .. row[2]), #heads
             if after then
               while at > 0 and heads[at][4] > after[4] do at = at - 1 end
               table.insert(heads, at + 1, after)
             end
           end
           for i = 1, ARGV[2] ~= '+inf' and names[1] and #KEYS or 0 do
             local stamps = redis.call('ZMSCORE', KEYS[i], unpack(names))
             for j = 1, #names do if stamps[j] and 0 + stamps[j] > rows[j][2] then names[j] = '' end end
           end
           for j = 1, #rows do if names[j] ~= '' then page[#page + 1] = rows[j] end end
         end
         return {page[count + 1] and table.remove(page) and page[count][2] or false, page}",
    ),
];
