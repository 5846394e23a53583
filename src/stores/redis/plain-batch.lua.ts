import { bind, type LuaForm } from '../../algorithms/lua-form.js';
import { FORMAT_VERSION, stateBytes } from '../../model/record-format.js';
import { byForm } from './forms.lua.js';
import { CALL_FIELDS, doubles, FIRST_LIMIT, LIMIT_FIELDS, PLAIN_CALL_LENGTH } from './input.js';
import { noteRefusalLua } from './journal.js';
import { spareLua, ttlLua } from './records.lua.js';

// In a plain batch every call takes the same units under the same single limit, and has a record to itself. Most
// batches are plain. Nothing in them can need a record again, so each is written as soon as it is decided, and only from
// its numbers on: Lua copies and hashes every byte of a string that it makes.

const READ_FIELDS = LIMIT_FIELDS.slice(0, LIMIT_FIELDS.indexOf('keep') + 1);
const NUMBERS = 'number1, number2, number3, number4';
/** Where the numbers of a record's first state begin, and where its tail does, from 0. */
const NUMBERS_AT = 1 + stateBytes(0);
const TAIL_AT = 1 + stateBytes(4);

function decideRecords(form: LuaForm): string | undefined {
  if (form.hasEntries) return undefined;
  const steps = form.short ?? form;
  const lua = `
  for index = 1, RECORD_COUNT do
    local bytes, tail, version, storedId, keptUntil, length, ${NUMBERS} = stored[index], ''
    if not bytes then
      keptUntil, ${NUMBERS} = 0, 0, 0, 0, 0
    elseif #bytes < ${TAIL_AT} then
      break
    else
      version, storedId, keptUntil, length, ${NUMBERS} = read('<BddI4dddd', bytes)
      if version ~= ${FORMAT_VERSION} or storedId ~= limit.id or #bytes ~= ${NUMBERS_AT} + 8 * length then break end
      if length > 4 then
        if not (${form.short?.takesTail ?? 'false'}) then break end
        tail = sub(bytes, ${TAIL_AT + 1})
      end
    end
    local now, used, a, b = number1 > NOW and number1 or NOW
    do ${steps.used} end
    if not used then break end
    local wanted = HAS_COPIES and read('<d', input, position + ${8 * CALL_FIELDS.indexOf('copies')}) or 1
    local copies = (limit.allowance - used) / cost
    if copies >= wanted then
      copies = wanted
    else
      if ANY_BAN then break end
      copies = copies < 1 and 0 or floor(copies)
      ${noteRefusalLua('copies')}
    end
    if copies > 0 then
      local units, storedTail, keepUntil, longestLife = copies * cost, tail
      do ${steps.charge} end
      if keepUntil > keptUntil or #tail ~= #storedTail or CLOCK_IS_INJECTED then
        if keepUntil > keptUntil then ${spareLua('keptUntil')} end
        local record = pack('<BddI4ddddc0', ${FORMAT_VERSION}, limit.id, keptUntil, 4 + #tail / 8, ${NUMBERS}, tail)
        ${ttlLua('keptUntil')}
        call('SET', KEYS[index], record, 'PX', ttl)
      else
        call('SETRANGE', KEYS[index], '${NUMBERS_AT}', tail == storedTail and pack('<dddd', ${NUMBERS}) or pack('<ddddc0', ${NUMBERS}, tail))
      end
    end
    if not bytes then stored[index] = EMPTY_RECORD end
    admitted, position = admitted + copies, position + ${8 * PLAIN_CALL_LENGTH}
  end`;
  return bind(lua, 'state', steps.numbers, (index) => `number${index}`);
}

/** Stops at the first record that it was not written for. Short calls go on from `position`. */
export const PLAIN_BATCH_LUA: string = `
if PLAIN_UNITS > 0 then
  local cost, HAS_COPIES, ${READ_FIELDS.join(', ')} = PLAIN_UNITS, callCount > RECORD_COUNT, read(${doubles(READ_FIELDS.length)}, input, ${FIRST_LIMIT})
  ${bind(byForm(decideRecords), 'limit', READ_FIELDS, (index) => READ_FIELDS[index - 1]!)}
end
`;
