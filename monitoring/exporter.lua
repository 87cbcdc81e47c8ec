#!lua flags=no-writes,allow-stale,allow-cross-slot-keys
-- For redis_exporter's --script option: the fields of INFO pattern, and the state of each queue below.
-- See docs/monitoring.md.

-- Name your queues here. A script can't search for them without stalling the server.
---@type string[]
local QUEUES = { "jobs" }
local DATABASE = 0

---@type string[]
local QUEUE_FIELDS = { "ready", "delayed", "leased", "dead", "oldest_ready_ms", "paused" }

---@type { call: (fun(...: string|integer): any), pcall: (fun(...: string): table|false) }
local server = redis ---@diagnostic disable-line: undefined-global

---@type string[] Names and values in turn.
local metrics = {}

---@param name string
---@param value string
local function report(name, value)
  table.insert(metrics, name)
  table.insert(metrics, value)
end

---@param queue string
---@return table<string, any>|nil fields Empty if the queue has no key, and nil if this node can't read it.
local function inspect(queue)
  local reply = server.pcall("PATTERN.INSPECT", queue) or {}
  if reply.err then
    return nil
  end
  local fields = {}
  for at = 1, #reply, 2 do
    fields[reply[at]] = reply[at + 1]
  end
  return fields
end

for name, value in server.call("INFO", "pattern"):gmatch("(pattern_[%w_]+):(%d+)") do
  report(name, value)
end

-- Only primaries report queues, so that a sum over all servers counts each job once.
if server.call("INFO", "replication"):find("role:master") then
  server.call("SELECT", DATABASE)
  local found = 0
  for _, queue in ipairs(QUEUES) do
    local fields = inspect(queue)
    if fields then
      found = found + (fields.type == "queue" and 1 or 0)
      for _, field in ipairs(QUEUE_FIELDS) do
        report("pattern_queue_" .. field .. ":" .. queue, tostring(fields[field] or 0))
      end
    end
  end
  report("pattern_queues_watched", tostring(found))
end

return metrics
