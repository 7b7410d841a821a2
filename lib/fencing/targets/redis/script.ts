import { scriptOf } from './driver';

/** How many writers a fence lists, for when Redis has evicted their receipts. */
const WRITERS_LISTED = 16;

/**
 * KEYS: the writer's receipt, a fence for each name, and to open, the floor of each fence.
 * ARGV: the nine values that the script names first; the key of each fence's floor; and for a write,
 * each command as a count of words and then the words. `step` is `open`, `renew` or `write`.
 *
 * It answers with a status and its details, never an error. Tokens are compared as numbers and
 * stored and returned as text, since Lua prints only 14 digits.
 */
export const SCRIPT = scriptOf(`
local step, token, ttl, sequence, writer, trusted, receiptAsGiven, mode, count = unpack(ARGV, 1, 9)
local receipt = KEYS[1]
-- The client puts its keyPrefix before KEYS alone. The keys in ARGV get it here.
local prefix = string.sub(receipt, 1, #receipt - #receiptAsGiven)
local function failed(reply) return type(reply) == 'table' and reply.err end

-- The number of this writer's last write is in its receipt, which expires and can be evicted, and
-- in the first fence, which lists only the latest writers.
local last = redis.call('HMGET', receipt, 'sequence', 'answer')
local lastSequence, others = last[1], {}
for id, number in string.gmatch(redis.pcall('HMGET', KEYS[2], 'writers')[1] or '', '(%S+)=(%d+)') do
  if id == writer then lastSequence = number
  elseif #others < ${WRITERS_LISTED - 1} then others[#others + 1] = id .. '=' .. number end
end

-- A driver may send a write twice. The second gets the first's answer, whatever the fence is now.
if lastSequence and tonumber(lastSequence) >= tonumber(sequence) then
  if step == 'write' then
    return last[1] == sequence and cmsgpack.unpack(last[2]) or {'forgotten'}
  end
  sequence = lastSequence
end

-- Gives the token in a fence or a floor, or false where there is none, or else nil and an answer.
local function tokenAt(key)
  local stored = redis.pcall('HMGET', key, 'format', 'token')
  if stored.err and not string.find(stored.err, 'WRONGTYPE') then return nil, {'refused', stored.err} end
  if stored.err or (stored[1] or stored[2]) and not (stored[1] == '1' and tonumber(stored[2])) then
    return nil, {'unreadable'}
  end
  return stored[2]
end

local highest, missing, fell, lower = token, false, false, {}
for index = 1, count do
  local fence, problem = tokenAt(KEYS[index + 1])
  local floor
  if fence == false then floor, problem = tokenAt(prefix .. ARGV[9 + index]) end
  if problem then return problem end
  local below = fence and tonumber(fence) < tonumber(token)
  missing, fell = missing or not fence, fell or below
  if below or not fence then lower[#lower + 1] = KEYS[index + 1] end
  if tonumber(fence or floor or 0) > tonumber(highest) then highest = fence or floor end
end
if missing and step ~= 'open' and highest == token then return {'missing'} end
-- With no trace of the writer this may be a second copy, unless the data is from before it opened.
if step == 'write' and not lastSequence and not fell then return {'forgotten'} end
if highest ~= token then return {'fenced', highest} end

-- A restart or a failover changes these ids, and may have undone a later holder's raise. A user
-- who may not run INFO has none.
local function info(section, field)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and string.match(text, field .. ':(%x+)') or ''
end
local server = ''
if step == 'open' or trusted ~= '' then
  server = info('server', 'run_id') .. info('replication', 'master_replid')
end
if step ~= 'open' and server ~= trusted then return {'restarted', server} end

-- Scripts do not roll back, so find what can be found before the first command runs.
local commands, at = {}, 10 + count
local function keysOf(words) return redis.pcall('COMMAND', 'GETKEYS', unpack(words)) end
local function tagOf(key) return string.match(key, '^[^{]*{([^}]+)}') or key end
while at <= #ARGV do
  local words = {unpack(ARGV, at + 1, at + ARGV[at])}
  at = at + #words + 1
  local keys = keysOf(words)
  if keys.err and not string.find(keys.err, 'no key arguments') then
    return {'refused', keys.err, #commands + 1}
  end
  local isKey, prefixed = {}, {}
  for _, key in ipairs(keys) do
    isKey[key] = true
    -- Not left to the server: on Valkey 9.1, one call across slots breaks the scripts after it.
    if mode == 'cluster' and tagOf(prefix .. key) ~= tagOf(receipt) then
      return {'refused', 'a key is in another slot', #commands + 1}
    end
    local reply = redis.pcall('EXISTS', prefix .. key)
    if failed(reply) then return {'refused', reply.err, #commands + 1} end
  end
  for index, word in ipairs(words) do
    prefixed[index] = word
    if prefix ~= '' and index > 1 and isKey[word] then
      -- A value may equal a key, so see whether a stand-in in this place counts as one.
      words[index] = receipt
      for _, key in ipairs(keysOf(words)) do
        if key == receipt then prefixed[index] = prefix .. word end
      end
      words[index] = word
    end
  end
  commands[#commands + 1] = prefixed
end

-- The first write is the one that a full or read-only server refuses.
local function record(answer)
  return redis.pcall('HSET', receipt, 'sequence', sequence, 'answer', cmsgpack.pack(answer))
end
local reply = record({'forgotten'})
if failed(reply) then return {'refused', reply.err} end
redis.call('PEXPIRE', receipt, ttl)
for _, key in ipairs(lower) do redis.call('HSET', key, 'format', '1', 'token', token) end
redis.call('HSET', KEYS[2], 'writers', writer .. '=' .. sequence .. ' ' .. table.concat(others, ' '))
if step ~= 'write' then return {'done', server} end

local answer = {'done'}
for index, words in ipairs(commands) do
  reply = redis.pcall(unpack(words))
  if failed(reply) then
    answer = {index == 1 and 'refused' or 'partial', reply.err, index}
    break
  end
  answer[index + 1] = reply
end
record(answer)
redis.call('PEXPIRE', receipt, ttl)
return answer
`);
