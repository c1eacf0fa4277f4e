-- The restart guard: may this node vote?

local call, tonumber, ARGV = redis.call, tonumber, ARGV

local MARKER = '__redlock:v1:marker'
local FENCES = '__redlock:v1:fences'
local WAITING = '__redlock:v1:waiting'
local QUEUE = '__redlock:v1:queue:'

local marker   -- the stored marker, read with the batch's first MGET
local waiting  -- whether any queue exists on this node, likewise
local standing -- what examine found
local now_ms

local function now()
  if not now_ms then
    local time = call('TIME')
    now_ms = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return now_ms
end

local function save_marker(node)
  call('SET', MARKER, string.format('%s %d %s %s %s', node.state, node.since, node.nonce, node.marked_run_id, node.cohort))
end

local function refuse_cluster(info)
  if type(info) == 'string' and string.find(info, '_mode:cluster', 1, true) then
    error('is in cluster mode', 0)
  end
end

-- begin_memory marks a node that may have forgotten locks.
local function begin_memory(node, info)
  refuse_cluster(info)
  if info and string.find(call('INFO', 'replication'), 'role:slave', 1, true) then
    error('is a replica', 0)
  end
  -- Someone else's marker, or a damaged one, shows that the node has a past.
  node.state = marker and 'used' or 'new'
  node.since, node.nonce, node.marked_run_id, node.cohort = now(), ARGV[1], node.run_id, '-'
  save_marker(node)
end

local function inspect_memory(node)
  local mode, known = ARGV[2], ARGV[3] == '1'

  local info = redis.pcall('INFO', 'server')
  local at = type(info) == 'string' and string.find(info, 'run_id:', 1, true)
  if at then
    node.run_id = string.match(info, '^%w+', at + 7)
  elseif mode == 'strict' then
    error('denies INFO, which GuardStrict needs', 0)
  end

  node.state, node.since, node.nonce, node.marked_run_id, node.cohort =
    string.match(marker or '', '^(%l+) (%d+) (%S+) (%S+) (%S+)$')
  if not node.state or (at and node.marked_run_id ~= node.run_id) then
    begin_memory(node, at and info)
  end
  -- A cohort begins with its size. A client that was given only this node must not open it for those with more.
  local founded = node.state == 'founded' and string.find(node.cohort, ARGV[11] .. ',', 1, true) == 1
  if mode == 'off' or (mode == 'default' and founded) then
    node.wait = 0
    return
  end

  node.since = tonumber(node.since)
  if node.since > now() then -- the clock stepped back; do not sit that out too
    node.since = now()
    save_marker(node)
  end
  node.age = now() - node.since
  node.wait = math.max(0, ARGV[4] - node.age)
  -- A node that votes, or whose client has seen any node with a past, must not pass for fresh.
  if node.state == 'new' and (node.wait == 0 or known) then
    node.state = 'used'
    save_marker(node)
  end
end

-- Redis versions differ in whether a failed call raises a table or a string.
local function message(err)
  return type(err) == 'table' and err.err or tostring(err)
end

-- examine returns the node's standing, looking once per batch. The node votes if wait is 0.
local function examine()
  if not standing then
    standing = {run_id = '-', state = false, since = false, nonce = false, marked_run_id = false, cohort = false, wait = false}
    local ok, err = pcall(inspect_memory, standing)
    if not ok then
      standing.fault, standing.wait = message(err), false
    end
  end
  return standing
end

-- finish fills the reply's first two places: who the node is, and its wait or its fault.
local function finish(reply)
  if standing and standing.fault then
    reply[2] = standing.fault
  elseif standing then
    reply[1], reply[2] = standing.state .. ' ' .. standing.nonce .. ' ' .. standing.run_id, standing.wait
  end
  return reply
end
