import { FIRST, type LuaForm } from './lua-form.js';
import { GRAINS, MAX_ENTRIES } from './rolling-window.js';

/** Adds to the newest entry the calls that may join it, and leaves in `left` the units of the others. */
const JOIN = `
  local left = units
  if state.count > 0 and state.time > now - limit.windowMs then
    local room = limit.grain - state.count
    if state.time == now or room >= units then
      state.count, left = state.count + units, 0
    elseif room >= cost then
      room = room - room % cost
      state.count, left = state.count + room, units - room
    end
    if state.count > CEILING then state.count = CEILING end
  end`;

const COMPACT = `
  local kept, last = {}, -1
  for i = #state - 1, ${FIRST}, -2 do
    local time, held = state[i], state[i + 1]
    state[i + 1], state[i] = nil, nil
    if held > 0 and time > now - limit.windowMs then
      if last > 0 and (kept[last] == time or kept[last + 1] + held < limit.grain) then
        kept[last + 1] = kept[last + 1] + held
      else
        last = last + 2
        kept[last], kept[last + 1] = time, held
      end
    end
  end
  local first = 1
  while last - first >= ${2 * (MAX_ENTRIES - 1)} do
    first = first + 2
    kept[first + 1] = kept[first - 1] + kept[first + 1]
  end
  for i, number in ipairs({ now, 0, 0, 0 }) do state[${FIRST - 1} + i] = number end
  for i = last, first, -2 do
    local to = ${FIRST + 2} + last - i
    state[to] = kept[i]
    state[to + 1] = kept[i + 1]
  end`;

/** The twin of rolling-window.ts. The numbers are pairs of time and units, newest first. */
export const ROLLING_WINDOW_LUA: LuaForm = {
  settings: ['windowMs', 'grain'],
  numbers: ['time', 'count'],
  used: `
  used = 0
  for i = ${FIRST}, #state, 2 do
    if state[i] <= now - limit.windowMs then break end
    used = used + state[i + 1]
  end`,
  charge: `${JOIN}
  if left > 0 then
    local last = #state
    while last > ${FIRST} and state[last - 1] <= now - limit.windowMs do
      state[last], state[last - 1] = nil, nil
      last = last - 2
    end
    if last >= ${FIRST - 1 + 2 * MAX_ENTRIES} then ${COMPACT}
    elseif last > ${FIRST} and state.count > 0 then
      for i = last, ${FIRST}, -1 do state[i + 2] = state[i] end
    end
    state.time = now
    state.count = left
    for i = ${FIRST + 2}, ${FIRST + 3} do state[i] = state[i] or 0 end
  end
  keepUntil = state.time + limit.windowMs`,
  resize: `limit.grain = math.max(1, math.ceil(quota / ${GRAINS}))`,
  giveBack: `
  local chargedTo = math.min(mark > 0 and at - mark + 1 or at, state.time)
  if chargedTo > now - limit.windowMs then
    local found
    for i = ${FIRST}, #state, 2 do
      local isNearer = mark > 0 and not found and state[i] <= chargedTo or mark == 0 and state[i] >= chargedTo
      if isNearer and state[i + 1] > 0 then found = state[i] end
    end
    for i = ${FIRST}, #state, 2 do
      local returned = state[i] == found and math.min(units, state[i + 1]) or 0
      state[i + 1], units = state[i + 1] - returned, units - returned
    end ${COMPACT}
  end`,

  // \`a\` bytes of the tail are still in the window. It leaves a refund's empty entry, and a full log, to the general form.
  short: {
    numbers: ['time', 'count', 'olderTime', 'olderCount'],
    takesTail: 'length % 2 == 0',
    used: `
    local goneBy = now - limit.windowMs
    a = 0
    if state.olderTime <= goneBy then
      used = state.time > goneBy and state.count or 0
    elseif state.count > 0 and #tail < ${16 * (MAX_ENTRIES - 2)} then
      used = state.count + state.olderCount
      -- Each read is a call, so it takes four entries at once where it can.
      while a + 64 <= #tail do
        local _, first, _, second, _, third, time, fourth = read('<dddddddd', tail, a + 1)
        if time <= goneBy then break end
        a, used = a + 64, used + first + second + third + fourth
      end
      while a < #tail do
        local time, held = read('<dd', tail, a + 1)
        if time <= goneBy then break end
        a, used = a + 16, used + held
      end
    end`,
    charge: `${JOIN}
    if left > 0 then
      local goneBy = now - limit.windowMs
      tail = state.olderTime > goneBy and pack('<ddc0', state.olderTime, state.olderCount, a < #tail and sub(tail, 1, a) or tail) or ''
      if state.count == 0 or state.time <= goneBy then state.time, state.count = 0, 0 end
      state.time, state.count, state.olderTime, state.olderCount = now, left, state.time, state.count
    end
    keepUntil = state.time + limit.windowMs`,
  },
};
