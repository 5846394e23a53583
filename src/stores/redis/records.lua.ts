import { FOREVER } from '../../algorithms/books.js';
import { bindState, FIRST } from '../../algorithms/lua-form.js';
import { ENTITLEMENT_OFFSET } from '../../model/books/format.js';
import { GUARD_ID } from '../../model/ledger.js';
import { FORMAT_VERSION } from '../../model/record-format.js';
import { INJECTED_CLOCK_TTL_MS } from '../remote/remote-backend.js';

/** Reads every record and the journal's entry. */
export const FETCH_LUA: string = `
local KEYS, EMPTY_RECORD = KEYS, '\\${FORMAT_VERSION}'
local stored = call('MGET', unpack(KEYS, 1, RECORD_COUNT + 1))
`;

/**
 * Moves the variable `keptUntil` past `keepUntil`. Moving a key's expiry costs Redis more than all the rest of a decision.
 * So a state that outlives its key gets some time to spare, and the writes that follow leave the expiry alone.
 */
export const spareLua = (keptUntil: string): string => `
  local life = keepUntil - NOW
  life = life + (${keptUntil} == 0 and 100 or math.max(1000, math.min(life, (longestLife or 0) - life)))
  ${keptUntil} = NOW + (life < CEILING and life - life % 1 or CEILING)`;

/** Declares `ttl`, the argument with which a key lasts until `time`. */
export const ttlLua = (time: string): string => `
  local ttl, least = ${time} - NOW, CLOCK_IS_INJECTED and ${INJECTED_CLOCK_TTL_MS} or 1
  ttl = format('%d', ttl > least and ttl or least)`;

/**
 * Decodes each record once, and writes each changed one once. See docs/reference/stored-format.md.
 * Here a record is a linked list of states in order of id, which short calls rely on, or true if it cannot be read.
 */
export const RECORDS_LUA: string = bindState(
  [],
  `
local CHANGED, OUTLIVES_KEY, records, changes, blockedUntil = 1, 2, {}, {}, {}

-- Finds the state, or puts \`fresh\` or an empty one in its place.
local function stateOf(index, id, fresh)
  local state, before = records[index]
  if state == true then error('a key holds a value in an unknown format', 0) end
  while state and state.id < id do before, state = state, state.next end
  if state and state.id == id then return state end
  local after = state
  state = fresh or { false, id, 0, 0, 0, 0, 0 }
  state.next = after
  if before then before[1] = state else records[index] = state end
  return state
end

local function findState(index, id)
  local state = records[index]
  while state and state.id < id do state = state.next end
  return state and state.id == id and state
end

for index = 1, RECORD_COUNT do
  local bytes, at = latest[index] or stored[index], 2
  local size = #bytes
  records[index], changes[index] = false, false
  while at + 51 <= size do
    local id, keepUntil, length, a, b, c, d = read('<ddI4dddd', bytes, at)
    if length < 4 or at + 19 + 8 * length > size then break end
    local state = stateOf(index, id, { false, id, keepUntil, a, b, c, d })
    at = at + 52
    for i = ${FIRST + 4}, ${FIRST - 1} + length do state[i], at = read('<d', bytes, at) end
    if id == ${GUARD_ID} and a > NOW then blockedUntil[index] = a end
  end
  if at ~= size + 1 or string.byte(bytes) ~= ${FORMAT_VERSION} then records[index], stored[index] = true, EMPTY_RECORD end
end

local function keep(index, state, keepUntil, longestLife)
  if keepUntil > state.keepUntil then ${spareLua('state.keepUntil')}
    changes[index] = OUTLIVES_KEY
  elseif not changes[index] then
    changes[index] = CHANGED
  end
end

local function saveChanges()
  -- An injected clock may step back, so its states stay for as long as their key.
  local expiredBy = CLOCK_IS_INJECTED and 0 or NOW
  for index = 1, RECORD_COUNT do
    local change = changes[index]
    if change then
      local key, state, bytes, keepUntil, logs, ttl = KEYS[index], records[index], EMPTY_RECORD, 0
      while state do
        local ends, length = state.keepUntil, #state - ${FIRST - 1}
        -- Grants may have yet to catch up with a count that has expired.
        if ends > expiredBy or length == 5 and findState(index, state.id + ${ENTITLEMENT_OFFSET}) then
          if state.log then
            planEntries(state)
            logs = { state, logs }
          end
          bytes = pack('<c0ddI4dddd', bytes, state.id, ends, length, state[4], state[5], state[6], state[7])
          if length > 4 then bytes = bytes .. pack('<' .. string.rep('d', length - 4), unpack(state, ${FIRST + 4})) end
          if ends > keepUntil then keepUntil = ends end
        end
        state = state.next
      end
      -- The record goes before its lists: a Redis that is full refuses a script's first write, and no later one.
      if keepUntil == 0 then
        call('DEL', key)
      elseif change == CHANGED and #bytes == #(latest[index] or stored[index]) and not CLOCK_IS_INJECTED then
        call('SETRANGE', key, '0', bytes)
      elseif keepUntil == ${FOREVER} then
        -- A key with no expiry is safe from the policies that evict only volatile keys.
        call('SET', key, bytes)
      else
        ttl = ttlUntil(keepUntil)
        call('SET', key, bytes, 'PX', ttl)
      end
      while logs do
        saveEntries(logs[1], ttl or keepUntil == ${FOREVER} and ttlUntil(logs[1][3]))
        logs = logs[2]
      end
    end
  end
end
`,
);
