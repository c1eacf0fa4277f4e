-- Runs what the fast path left. Releases go first, so that they make room for the batch's acquires.

local function run(place, verb, op)
  local ok, answer = pcall(verbs[verb], op)
  if not ok or answer ~= 0 then
    reply[#reply + 1] = place
    reply[#reply + 1] = ok and answer or {'error', 0, message(answer)}
  end
end

for _, i in ipairs(unreleased) do
  run(i, 'release', {keys = {ARGV[release_keys + i]}, mode = EXCLUSIVE, value = ARGV[release_values + i], ms = 0, ticket = ''})
end

local at = other_ops
while at < #ARGV do
  local op = {
    mode = ARGV[at + 2], value = ARGV[at + 3], other = ARGV[at + 4], ticket = ARGV[at + 5],
    ms = tonumber(ARGV[at + 6]) or 0, fence = ARGV[at + 7], keys = {}, buckets = {},
  }
  local count = tonumber(ARGV[at + 8])
  for i = 1, count do
    op.keys[i], op.buckets[i] = ARGV[at + 7 + 2 * i], ARGV[at + 8 + 2 * i]
  end
  reply[3] = reply[3] + 1
  run(reply[3], ARGV[at + 1], op)
  at = at + 8 + 2 * count
end

for _, i in ipairs(unacquired) do
  local row = acquire_rows + 3 * i - 3
  run(releases + i, 'acquire', {
    keys = {ARGV[row + 1]}, buckets = {ARGV[acquire_buckets + i]}, mode = EXCLUSIVE,
    value = ARGV[row + 2], ms = tonumber(ARGV[row + 3]), fence = highest_proposal, ticket = '',
  })
end

return finish(reply)
