-- Runs what the fast path left. Releases go first, so that they make room for the batch's acquires.

local function run(place, verb, op)
  local ok, answer = pcall(verbs[verb], op)
  reply[2 + place] = ok and answer or {'error', 0, message(answer)}
end

for i = 1, releases do
  if not reply[2 + i] then
    run(i, 'release', {keys = {ARGV[release_keys + i]}, mode = EXCLUSIVE, value = ARGV[release_values + i], ms = 0, ticket = ''})
  end
end

local at, place = other_ops, releases + acquires
while at < #ARGV do
  local op = {
    mode = ARGV[at + 2], value = ARGV[at + 3], other = ARGV[at + 4], ticket = ARGV[at + 5],
    ms = tonumber(ARGV[at + 6]) or 0, fence = ARGV[at + 7], keys = {}, buckets = {},
  }
  local count = tonumber(ARGV[at + 8])
  for i = 1, count do
    op.keys[i], op.buckets[i] = ARGV[at + 7 + 2 * i], ARGV[at + 8 + 2 * i]
  end
  place = place + 1
  run(place, ARGV[at + 1], op)
  at = at + 8 + 2 * count
end

for i = 1, acquires do
  if not reply[2 + releases + i] then
    local row = acquire_rows + 4 * i - 4
    run(releases + i, 'acquire', {
      keys = {ARGV[row + 1]}, buckets = {ARGV[acquire_buckets + i]}, mode = EXCLUSIVE,
      value = ARGV[row + 2], ms = tonumber(ARGV[row + 3]), fence = ARGV[row + 4], ticket = '',
    })
  end
end

return finish(reply)
