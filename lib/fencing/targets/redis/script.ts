import { createHash } from 'node:crypto';

/**
 * KEYS: a fence for each name, then the writer's receipt.
 * ARGV: the step (`open`, `renew` or `write`), the token, the receipt's TTL and sequence number;
 * and for a write the receipt's key as the client was given it, `cluster` or `alone`, and each
 * command as a count of words and then the words.
 *
 * It answers with a status and its details, never an error. Tokens are compared as numbers and
 * stored and returned as text, since Lua prints only 14 digits.
 */
export const SCRIPT = `
local step, token, ttl, sequence = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local receipt = KEYS[#KEYS]
local function failed(reply) return type(reply) == 'table' and reply.err end

-- A driver may send a write twice. The second gets the first's answer, whatever the fence is now.
local last = step == 'write' and redis.call('HMGET', receipt, 'sequence', 'answer') or {}
if tonumber(last[1]) and tonumber(last[1]) >= sequence then
  return tonumber(last[1]) == sequence and cmsgpack.unpack(last[2]) or {'forgotten'}
end

local highest, missing, lower = token, false, {}
for index = 1, #KEYS - 1 do
  local stored = redis.pcall('HMGET', KEYS[index], 'format', 'token')
  if stored.err and not string.find(stored.err, 'WRONGTYPE') then return {'refused', stored.err} end
  local format, fence = stored[1], stored[2]
  if stored.err or (format or fence) and not (format == '1' and tonumber(fence)) then
    return {'unreadable'}
  end
  missing = missing or not fence
  if not fence or tonumber(fence) < tonumber(token) then lower[#lower + 1] = KEYS[index]
  elseif tonumber(fence) > tonumber(highest) then highest = fence end
end
if missing and step ~= 'open' and highest == token then return {'missing'} end
if step == 'write' and not last[1] then return {'forgotten'} end
if highest ~= token then return {'fenced', highest} end

-- Scripts do not roll back, so find what can be found before the first command runs. The client
-- puts its keyPrefix before KEYS alone; the commands' keys get it here.
local commands, at = {}, 7
local prefix = step == 'write' and string.sub(receipt, 1, #receipt - #ARGV[5]) or ''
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
    if ARGV[6] == 'cluster' and tagOf(prefix .. key) ~= tagOf(receipt) then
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
  return redis.pcall('HSET', receipt, 'sequence', ARGV[4], 'answer', cmsgpack.pack(answer))
end
local reply = record({'forgotten'})
if failed(reply) then return {'refused', reply.err} end
redis.call('PEXPIRE', receipt, ttl)
for _, key in ipairs(lower) do redis.call('HSET', key, 'format', '1', 'token', token) end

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
`;

export const SCRIPT_SHA = createHash('sha1').update(SCRIPT).digest('hex');
