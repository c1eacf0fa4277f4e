-- Verbs that only look. Each answers with rows of text.

local function rows(list)
  return {'ok', 0, '', 0, list}
end

-- Rows: waiters, the key's PTTL, its value, then each group member and its milliseconds left.
function verbs.inspect(op)
  if examine().fault then
    return abstention()
  end
  local key, waiters = op.keys[1], 0
  walk(key, '', function()
    waiters = waiters + 1
  end)
  local present = read(key) or ''
  local list = {tostring(waiters), string.format('%d', call('PTTL', key)), string.sub(present, 1, 65536)}
  local live = is_group(present) and members(key) or {}
  for i = 1, #live, 2 do
    list[#list + 1] = live[i]
    list[#list + 1] = string.format('%d', live[i + 1] - now())
  end
  return rows(list)
end

-- Rows: the next cursor, then the keys that match op.value from the cursor op.other.
function verbs.scan(op)
  local page = call('SCAN', op.other, 'MATCH', op.value, 'COUNT', 1000)
  table.insert(page[2], 1, page[1])
  return rows(page[2])
end

-- Rows: the time in ms, the version, the role, the eviction policy, then each
-- command that fails and its error. The op's key is a name that nobody uses.
function verbs.health(op)
  if examine().fault then
    return abstention()
  end
  local function info(section, field)
    local text = redis.pcall('INFO', section)
    return type(text) == 'string' and string.match(text, field .. ':([^\r\n]*)') or ''
  end
  local list = {string.format('%d', now()), info('server', 'redis_version'), info('replication', 'role'), info('memory', 'maxmemory_policy')}

  -- None of these changes anything: the marker is a string, so HSET on it only shows the right.
  local key, set = op.keys[1], QUEUE .. op.keys[1]
  for _, command in ipairs({
    {'SET', key, '', 'XX'}, {'GET', key}, {'DEL', key}, {'EXISTS', key}, {'TYPE', key},
    {'PTTL', key}, {'PEXPIRE', key, 1}, {'PEXPIREAT', key, 1}, {'TIME'},
    {'HGET', FENCES, '0'}, {'HMGET', FENCES, '0'}, {'HSET', MARKER, '0', '0'},
    {'ZADD', set, 'XX', 0, ''}, {'ZREM', set, ''}, {'ZSCORE', set, ''}, {'ZRANGE', set, 0, 0},
    {'ZRANGEBYSCORE', set, 0, 0}, {'ZRANGEBYLEX', set, '-', '+'}, {'ZREMRANGEBYSCORE', set, 0, 0},
    {'ZREMRANGEBYLEX', set, '-', '+'}, {'ZREMRANGEBYRANK', set, 0, 0},
    {'SCAN', 0, 'COUNT', 1}, {'PUBLISH', WAKE .. '0', ''},
  }) do
    local result = redis.pcall(unpack(command))
    if type(result) == 'table' and result.err and not string.find(result.err, 'WRONGTYPE', 1, true) then
      list[#list + 1] = command[1]
      list[#list + 1] = result.err
    end
  end
  -- A script cannot subscribe, but from Redis 7 it can ask whether it might.
  if redis.acl_check_cmd and not redis.acl_check_cmd('SUBSCRIBE', WAKE .. '0') then
    list[#list + 1] = 'SUBSCRIBE'
    list[#list + 1] = 'NOPERM'
  end
  return rows(list)
end
