import { FOREVER } from '../../algorithms/books.js';
import { TERMS_BASE } from '../../algorithms/calendar-quota.js';
import { LUA_FORMS } from '../../algorithms/lua.js';
import { bind } from '../../algorithms/lua-form.js';
import { ENTITLEMENT_OFFSET, GRANT_FIELDS, HEAD_FIELDS } from '../../model/books/format.js';
import { FORMAT_VERSION, stateBytes } from '../../model/record-format.js';
import { BASELINE_OFFSET } from '../../model/recovery.js';
import { byForm, formCode } from './forms.lua.js';
import { doubles, LIMIT_FIELDS, MAX_SHORT_LIMITS, OPERATION_CODES } from './input.js';
import { noteRefusalLua } from './journal.js';
import { spareLua, ttlLua } from './records.lua.js';

// Nearly every call charges a few limits with short states, on records that hold just those counts. For them this
// file writes straight-line Lua that makes no table and no function, at a third of the general path's cost. Each limit
// of a policy has its own set of local variables, whose names end in its place: `id_1`, `id_2`.

const upTo = (count: number): number[] => Array.from({ length: count }, (_, i) => i + 1);
const variables = (names: readonly string[], place: number): string => names.map((name) => `${name}_${place}`).join();

const READ_FIELDS = LIMIT_FIELDS.slice(0, LIMIT_FIELDS.indexOf('limitsInPolicy') + 1);
const NUMBERS = upTo(4).map((index) => `number${index}`);
const STORED_FIELDS = ['storedId', 'keptUntil', 'length', ...NUMBERS];

function step(name: 'used' | 'charge', place: number): string {
  const lua = byForm((form) => {
    const steps = form.short ?? form;
    return form.hasEntries ? undefined : bind(steps[name], 'state', steps.numbers, (i) => `number${i}_${place}`);
  });
  return forPlace(lua, place);
}

function forPlace(lua: string, place: number): string {
  const own = lua.replace(/\b(now|a|b|tail)\b/g, `$1_${place}`);
  return bind(own, 'limit', LIMIT_FIELDS, (index) => `${LIMIT_FIELDS[index - 1]}_${place}`);
}

const narrowCopies = (place: number): string => `
  local now_${place}, a_${place}, b_${place} = number1_${place} > NOW and number1_${place} or NOW
  do
    local used
    ${step('used', place)}
    if not used then break end
    local fitting = (allowance_${place} - used) / cost
    if fitting < copies then copies = fitting < 1 and 0 or floor(fitting) end
  end`;

const charge = (place: number): string => `
  do
    local keepUntil, longestLife
    ${step('charge', place)}
    if keepUntil > keptUntil_${place} then ${spareLua(`keptUntil_${place}`)}
      expiryMoves = true
    end
  end`;

const takesTail = (place: number): string =>
  Object.entries(LUA_FORMS)
    .filter(([, form]) => form.short?.takesTail)
    .map(
      ([name, form]) =>
        `form_${place} == ${formCode(name)} and ${form.short!.takesTail!.replace('length', `length_${place}`)}`,
    )
    .join(' or ');

/** Reads the state that starts at `from`, with its tail, and moves `from` past it. */
const readWithTail = (place: number): string => `
    if from + ${stateBytes(4) - 1} > #bytes then break end
    ${variables(STORED_FIELDS, place)}, from = read('<ddI4dddd', bytes, from)
    if length_${place} ~= 4 then
      if length_${place} < 4 or not (${takesTail(place)}) then break end
      local to = from + 8 * (length_${place} - 4)
      tail_${place}, from = sub(bytes, from, to - 1), to
    end`;

/**
 * Changes the limit by the entitlement at `from`, if a charge would change only the count. The grants catch up with
 * it later. They must first do so if one has expired or the limit has changed, and when their last unit is spent.
 */
const enforceEntitlement = (place: number): string =>
  forPlace(
    `
      if id == limit.id + ${ENTITLEMENT_OFFSET} then
        local quota, overrideEnd, _, replaced, ends, used, fromGrants, at = read(${doubles(7)}, bytes, from + ${stateBytes(HEAD_FIELDS.indexOf('amount'))})
        if replaced ~= (NOW < overrideEnd and limit.quota or -1) then break end
        policy, isKnown = nil, true
        if NOW < overrideEnd then
          ${byForm((form) => form.resize)}
          if limit.allowance < CEILING then limit.allowance = limit.allowance - limit.quota + quota end
          limit.quota = quota
        end
        if length > ${HEAD_FIELDS.length} then
          if tail == '' or ends ~= number3_${place} or NOW >= ends or number2_${place} == 0 then break end
          if floor(read('<d', tail) / ${TERMS_BASE}) ~= limit.quota then break end
          local credit = 0
          for at = at, from + ${stateBytes(0) - 1} + 8 * length, ${8 * GRANT_FIELDS.length} do
            local _, units, expiresAt, spent, _, _, revoked = read(${doubles(GRANT_FIELDS.length)}, bytes, at)
            if revoked == 0 and expiresAt > NOW then credit = credit + units - spent end
            if expiresAt <= NOW and expiresAt > number1_${place} then isKnown = false end
          end
          hasCredit = hasCredit or credit > 0
          limit.allowance = credit > 0 and math.max(used, limit.quota + fromGrants) + credit - 1 or limit.allowance + fromGrants
        end
      end`,
    place,
  );

/** The states from `from` on are carried over as they are. Those from the baselines on have no say in a decision. */
const readRest = (places: readonly number[]): string => `
    if from <= #bytes then rest = sub(bytes, from) end
    while from + ${stateBytes(4) - 1} <= #bytes do
      local id, keepUntil, length = read('<ddI4', bytes, from)
      if keepUntil <= NOW or length < 4 or from + ${stateBytes(0) - 1} + 8 * length > #bytes then break end
      if id < ${BASELINE_OFFSET} then
        local isKnown
        ${places.map(enforceEntitlement).join('')}
        if not isKnown then break end
      end
      if keepUntil > restKeptUntil then restKeptUntil = keepUntil end
      from = from + ${stateBytes(0)} + 8 * length
    end`;

/** Decides one record of `count` states. It breaks out of the loop around it if the record is not as expected. */
function decideRecord(count: number): string {
  const places = upTo(count);
  const each = (lua: (place: number) => string, separator = '\n'): string => places.map(lua).join(separator);
  const format = `'<B${'ddI4dddd'.repeat(count)}'`;
  const fields = each((place) => variables(STORED_FIELDS, place), ', ');
  const keptUntil = `math.max(restKeptUntil, ${each((place) => `keptUntil_${place}`, ', ')})`;
  return `
  local ${each((place) => `tail_${place}`, ', ')}, version, ${fields} = ${each(() => `''`, ', ')}
  local rest, restKeptUntil, hasCredit = '', 0
  if not bytes then
    version, ${fields} = ${FORMAT_VERSION}, ${each((place) => `id_${place}, 0, 4, 0, 0, 0, 0`, ', ')}
  elseif #bytes == ${1 + count * stateBytes(4)} then
    version, ${fields} = read(${format}, bytes)
    if ${each((place) => `length_${place} ~= 4`, ' or ')} then break end
  else
    local from = 2
    ${each(readWithTail)}
    ${readRest(places)}
    version = from == #bytes + 1 and byte(bytes)
  end
  if version ~= ${FORMAT_VERSION} or ${each((place) => `storedId_${place} ~= id_${place}`, ' or ')} then break end
  ${each(narrowCopies)}
  if hasCredit and copies < wanted then break end
  if copies > 0 then
    local units, expiryMoves = copies * cost, CLOCK_IS_INJECTED
    ${each(charge)}
    ${each((place) => `length_${place} = 4 + #tail_${place} / 8`)}
    local changed = pack('<B${'ddI4ddddc0'.repeat(count)}c0', version, ${each((place) => variables([...STORED_FIELDS, 'tail'], place), ', ')}, rest)
    latest[index] = changed
    -- SETRANGE cannot shorten a value, and doubles the room of one that it lengthens.
    if expiryMoves or #changed ~= #bytes then expiries[index] = ${keptUntil} end
  end`;
}

const PLACES = upTo(MAX_SHORT_LIMITS);

const readLimit = (place: number): string =>
  `${variables(READ_FIELDS, place)} = read(${doubles(READ_FIELDS.length)}, input, limit + ${8 * LIMIT_FIELDS.length * (place - 1)})`;

/**
 * Decides calls from `position` on, and stops at the first that it was not written for. The general path goes on from
 * there, so the order of calls is kept. What it has written is in `latest`.
 */
export const SHORT_CALLS_LUA: string = `
local latest = {}
do
  local byte = string.byte
  local expiries, policy, ${PLACES.map((place) => variables(READ_FIELDS, place)).join(', ')} = {}
  while position <= inputLength do
    local length, operation, copies, items, index, limit, cost, at = read(${doubles(7)}, input, position)
    if operation ~= ${OPERATION_CODES.shortConsume} then break end
    local wanted, earlier = copies
    while true do
      if limit ~= policy then
        policy = limit
        ${readLimit(1)}
        ${PLACES.slice(1)
          .map((place) => `if limitsInPolicy_1 >= ${place} then ${readLimit(place)} end`)
          .join('\n')}
      end
      -- A call on several records is all or nothing, so it notes how to undo each but the last.
      if items > limitsInPolicy_1 then earlier = { earlier, index, latest[index], expiries[index] } end
      local bytes = latest[index] or stored[index]
      ${PLACES.map((count) => `if limitsInPolicy_1 == ${count} then ${decideRecord(count)}\n`).join('else')}end
      items = items - limitsInPolicy_1
      if items == 0 then break end
      index, limit, cost, at = read(${doubles(3)}, input, at + 24 * (limitsInPolicy_1 - 1))
    end
    if items > 0 or copies == 0 then
      while earlier do
        index = earlier[2]
        latest[index], expiries[index], earlier = earlier[3], earlier[4], earlier[1]
      end
      if items > 0 or ANY_BAN then break end
    end
    if copies < wanted then ${noteRefusalLua('copies')} end
    admitted, position = admitted + copies, position + length
  end

  for index = 1, RECORD_COUNT do
    local bytes = latest[index]
    if not stored[index] then stored[index] = EMPTY_RECORD end
    if expiries[index] == ${FOREVER} then
      call('SET', KEYS[index], bytes)
    elseif expiries[index] then ${ttlLua('expiries[index]')}
      call('SET', KEYS[index], bytes, 'PX', ttl)
    elseif bytes then
      call('SETRANGE', KEYS[index], '0', bytes)
    end
  end
end
`;
