-- The steps of the protocol. Each takes an op, and is all or nothing across its keys.

local REVOKED = '__redlock:v1:revoked:'
local verbs = {}

-- abstention is the answer of a node that may not vote, or nil if it may.
local function abstention()
  local node = examine()
  if node.fault then
    return {'error', 0, node.fault}
  end
  return node.wait > 0 and {'out'} or nil
end

local function id_of(value)
  return (string.match(value, '^%d*rl1:([%x%-]+):'))
end

local function tombstone(id, key)
  return REVOKED .. (id or '') .. ':' .. key
end

local function revoked(op, value)
  local id = id_of(value)
  for _, key in ipairs(op.keys) do
    if call('EXISTS', tombstone(id, key)) == 1 then
      return true
    end
  end
  return false
end

-- bar stops a lease from being planted, renewed or resumed, whatever requests are already on their way.
local function bar(id, key, cause)
  call('SET', tombstone(id, key), cause, 'PX', ARGV[4])
end

-- absence is the answer for a lease that is not here. A node that sits out may just have forgotten it.
local function absence(op)
  local node = examine()
  if node.fault then
    return abstention()
  end
  return {revoked(op, op.value) and 'revoked' or node.wait > 0 and 'forgotten' or 'missing'}
end

-- remaining_all returns the milliseconds that value has left on each key, or nil unless it holds them all.
local function remaining_all(op, value)
  local left = {}
  for i, key in ipairs(op.keys) do
    left[i] = remaining(key, op.mode, value)
    if not left[i] then
      return nil
    end
  end
  return left
end

-- raise_counters lifts each key's counter to the op's fence, and returns the highest that it found.
local function raise_counters(op)
  local highest, seen = 0, {}
  for _, bucket in ipairs(op.buckets) do
    if not seen[bucket] then
      seen[bucket] = true
      local old = tonumber(call('HGET', FENCES, bucket)) or 0
      if tonumber(op.fence) > old then
        call('HSET', FENCES, bucket, op.fence)
      end
      highest = math.max(highest, old)
    end
  end
  return highest
end

local function enqueue_all(op)
  for _, key in ipairs(op.keys) do
    pcall(enqueue, key, op.ticket, op.mode) -- a node with no memory to spare keeps no queue
  end
end

local function grant(op)
  local taken
  for _, key in ipairs(op.keys) do
    local refusal, key_slots, free = survey(key, op.mode, op.value)
    if not refusal or refusal[1] == 'slot' then
      refusal = turn_refusal(key, op.ticket, op.mode, free) or refusal
    end
    if refusal then
      refusal[4] = last_arrival(key)
      return refusal, true
    end
    taken = key_slots
  end
  local old = raise_counters(op)
  for _, key in ipairs(op.keys) do
    put(key, op.mode, op.value, op.ms)
    dequeue(key, op.ticket)
  end
  return taken and {'ok', old, taken} or old
end

function verbs.acquire(op)
  return abstention() or (grant(op))
end

function verbs.join(op)
  local answer, refused = abstention()
  if not answer then
    answer, refused = grant(op)
  end
  if refused then
    enqueue_all(op)
  end
  return answer
end

function verbs.raise(op)
  if abstention() or not remaining_all(op, op.value) then
    return abstention() or {'missing'}
  end
  return raise_counters(op)
end

function verbs.renew(op)
  local node, left = examine(), remaining_all(op, op.value)
  if node.fault or not left or revoked(op, op.value) then
    return absence(op)
  end
  for i, key in ipairs(op.keys) do
    if left[i] < op.ms then
      expire_in(key, op.mode, op.value, op.ms)
    end
  end
  -- Until the vote window has passed, a rival may be counting a vote that this node forgot.
  if node.wait > 0 and node.age <= tonumber(ARGV[5]) then
    return {'out'}
  end
  return 0
end

function verbs.plant(op)
  if examine().fault or revoked(op, op.value) then
    return absence(op)
  end
  local lacking = {}
  for _, key in ipairs(op.keys) do
    if not remaining(key, op.mode, op.value) then
      local refusal = survey(key, op.mode, op.value)
      if refusal then
        return refusal
      end
      lacking[#lacking + 1] = key
    end
  end
  raise_counters(op)
  for _, key in ipairs(lacking) do
    put(key, op.mode, op.value, op.ms)
  end
  return 0
end

-- let_go leaves the keys at most op.ms more, and wakes the waiters older than before.
local function let_go(op, before)
  local held_all = true
  for _, key in ipairs(op.keys) do
    local left = remaining(key, op.mode, op.value)
    if left and (op.ms == 0 or op.ms < left) then
      expire_in(key, op.mode, op.value, op.ms)
    end
    if dequeue(key, op.ticket) or left then
      wake(key, before)
    end
    held_all = held_all and left
  end
  return held_all
end

function verbs.release(op)
  return let_go(op, '') and 0 or absence(op)
end

-- Waking only older waiters keeps two losers from waking each other for ever.
function verbs.retreat(op)
  let_go(op, op.ticket)
  enqueue_all(op)
  return 0
end

function verbs.resume(op)
  if abstention() then
    return abstention()
  end
  local left = remaining_all(op, op.other)
  if not left or revoked(op, op.other) then
    return {'held', 0, string.sub(read(op.keys[1]) or '', 1, 512)}
  end
  local old = raise_counters(op)
  bar(id_of(op.other), op.keys[1], 'resumed') -- or the ticket could work again
  for i, key in ipairs(op.keys) do
    replace(key, op.mode, op.other, op.value, math.max(left[i], op.ms))
  end
  return old
end

-- restore undoes a resume that failed, unless the ticket's lease was released by force meanwhile.
function verbs.restore(op)
  for _, key in ipairs(op.keys) do
    local left, barred = remaining(key, op.mode, op.value), tombstone(id_of(op.other), key)
    if left and call('GET', barred) == 'forced' then
      expire_in(key, op.mode, op.value, 0)
      wake(key, '')
    elseif left then
      call('DEL', barred)
      replace(key, op.mode, op.value, op.other, left)
    end
  end
  return 0
end

-- op.value is a foreign key's value, and op.other the same text as a lease id, if it is one.
function verbs.revoke(op)
  local key = op.keys[1]
  local present, found = read(key), false
  if present and is_group(present) then
    local live = members(key)
    for i = 1, #live, 2 do
      if id_of(live[i]) == op.other then
        found = true
        expire_in(key, present, live[i], 0)
      end
    end
  elseif present and (id_of(present) == op.other or (present == op.value and call('TYPE', key).ok == 'string')) then
    found = true
    call('DEL', key)
  end
  if op.other ~= '' then
    bar(op.other, key, 'forced')
  end
  if found then
    wake(key, '')
  end
  return examine().fault and abstention() or 0
end

function verbs.probe()
  return examine().fault and abstention() or {'ok', 0, standing.cohort}
end

-- op.value is the cohort: the number of nodes and the nonces of them all, seen new at one moment.
function verbs.found(op)
  local node = examine()
  if node.fault then
    return abstention()
  end
  if node.state ~= 'founded' and string.find(',' .. op.value .. ',', ',' .. node.nonce .. ',', 1, true) then
    node.state, node.cohort, node.since = 'founded', op.value, tonumber(node.since)
    save_marker(node)
    node.wait = 0
  end
  return 0
end
