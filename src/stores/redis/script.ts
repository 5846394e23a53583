import { sha1 } from '@noble/hashes/legacy.js';
import { bytesToHex, utf8ToBytes } from '@noble/hashes/utils.js';
import { EXACT_LUA } from '../../algorithms/exact.lua.js';
import { LOG_SEARCH_LUA } from '../../algorithms/sliding-log.lua.js';
import { packed } from './bytes.js';
import { ENTRIES_LUA } from './entries.lua.js';
import { doubles, HEAD_LENGTH, OPERATION_CODES } from './input.js';
import { FENCE_LUA, noteRefusalLua, WRITE_ENTRY_LUA } from './journal.js';
import { MERGE_LUA } from './merge.lua.js';
import { OPERATIONS_LUA } from './operations.lua.js';
import { PLAIN_BATCH_LUA } from './plain-batch.lua.js';
import { FETCH_LUA, RECORDS_LUA, ttlLua } from './records.lua.js';
import { RECOVERY_LUA } from './recovery.lua.js';
import { SHORT_CALLS_LUA } from './short-calls.lua.js';

const { consume, peek, refuse, adjust, reset, restore, amend } = OPERATION_CODES;

/** Follows each record in the reply. No state has this id. */
export const END_OF_RECORD = -1;

const SEPARATOR = `'\\${packed(END_OF_RECORD).join('\\')}'`;

// Joined in one go, since Lua hashes every byte of each string that it makes.
const reply = (notes: string, problemLength: string): string => `${WRITE_ENTRY_LUA}
stored[RECORD_COUNT + 1] = pack('<c0ddd', ${notes}, NOW, admitted, ${problemLength})
return table.concat(stored, ${SEPARATOR})`;

const REPLY_IF_DONE = `if position > inputLength then ${reply(`''`, '0')} end`;

/**
 * Decides one batch. input.ts describes its input, and reply.ts its reply. Lua builds a function only when it gets to
 * it, so a batch of short calls pays nothing for the general path.
 */
export const SCRIPT: string = `
local call, pack, read, format, sub = redis.call, struct.pack, struct.unpack, string.format, string.sub
local input, admitted = ARGV[1], 0
local RECORD_COUNT, NOW, position, banCount, BATCH_NUMBER, callCount, PLAIN_UNITS = read(${doubles(HEAD_LENGTH)}, input)
if RECORD_COUNT == 0 then return redis.error_reply('WITHDRAWN the connection was lost before the reply came') end
local CLOCK_IS_INJECTED, ANY_BAN, inputLength = NOW >= 0, banCount > 0, #input
if not CLOCK_IS_INJECTED then
  local time = call('TIME')
  NOW = time[2] / 1000
  NOW = time[1] * 1000 + (NOW - NOW % 1)
end
${EXACT_LUA}
${FETCH_LUA}
${FENCE_LUA}
${PLAIN_BATCH_LUA}
${REPLY_IF_DONE}
${SHORT_CALLS_LUA}
${REPLY_IF_DONE}

local notes, problem = {}, ''
local function ttlUntil(time) ${ttlLua('time')}
  return ttl
end
${ENTRIES_LUA}
${LOG_SEARCH_LUA}
${RECORDS_LUA}
${OPERATIONS_LUA}
${MERGE_LUA}
${RECOVERY_LUA}

local function runCalls()
  while position <= inputLength do
    local length, operation, copies, items, index, limit, units, at = read(${doubles(7)}, input, position)
    if operation <= ${consume} then
      local fitting = consume(copies, ANY_BAN and {}, items, index, limit, units, at)
      if fitting < copies then ${noteRefusalLua('fitting')} end
      admitted = admitted + fitting
    elseif operation == ${peek} or operation == ${refuse} then
      consume(0, operation == ${refuse} and {}, items, index, limit, units, at)
    elseif operation == ${adjust} then
      local writer, number, after, keepMs = read('<dddd', input, position + length - 32)
      local isDue = writer == 0 or isTurnOf(index, writer, number, after)
      adjust(writer, number, isDue, items, index, limit, units, at)
      if isDue and writer > 0 then noteTurn(index, writer, number, keepMs) end
    elseif operation == ${restore} then
      local soundAt, isEmptied, blockEnds, isBan, blockSeenAt = read('<ddddd', input, position + length - 40)
      for _, writers in ipairs(restoreCounts(soundAt, isEmptied, items, index, limit, units, at)) do
        restoreWriters(index, writers)
      end
      if blockSeenAt > 0 then restoreBlock(index, blockEnds, isBan, blockSeenAt) end
    elseif operation == ${amend} then
      local limit, state, now, at = openItem(index, limit, at)
      usedBy(limit, state, now)
      limit = amend(index, limit, state, (readAmendment(at)))
      if state.log then lookUpRoom(limit, state, units) end
    else
      administer(operation == ${reset}, items, index, limit, units, at)
    end
    position = position + length
  end
end

-- A call that fails does so while its keys are read, before it changes anything. The rest carry on.
while true do
  local finished, cause = pcall(runCalls)
  if finished then break end
  notes[#notes + 1] = pack('<dddd', 0, inputLength + 1 - position, 0, 0)
  ${noteRefusalLua('0')}
  position, problem = position + read('<d', input, position), type(cause) == 'table' and cause.err or cause
end
saveChanges()
${reply('table.concat(notes) .. problem', '#problem')}
`;

/** The name by which Redis knows a script. */
export const sha1Of = (script: string): string => bytesToHex(sha1(utf8ToBytes(script)));

export const SCRIPT_SHA: string = sha1Of(SCRIPT);
