import { FIRST, withFields } from './lua-state.js';

/** The twin of sliding-window.ts. The numbers are pairs of time and count, newest first. */
export const SLIDING_WINDOW_LUA: string = withFields(
  ['time', 'count'],
  `function(windowMs, segmentMs)
  local form = {}

  function form.used(state, now)
    local elapsed = now % segmentMs
    local fadingFrom, whole, fading = now - elapsed - windowMs, 0, 0
    for i = ${FIRST}, #state, 2 do
      local time = state[i]
      if time < fadingFrom then break end
      if time < fadingFrom + segmentMs then fading = fading + state[i + 1] else whole = whole + state[i + 1] end
    end
    if fading == 0 then return whole end
    return whole + fading - mulDiv(fading, elapsed, segmentMs)
  end

  function form.charge(state, now, units)
    local start = now - now % segmentMs
    if state.time < start then
      local gone = ${FIRST} + 2
      while gone < #state and state[gone] >= start - windowMs do gone = gone + 2 end
      for i = #state, gone + 2, -1 do state[i] = nil end
      for i = gone - 1, ${FIRST}, -1 do state[i + 2] = state[i] end
      state.count = 0
    end
    local count = state.count + units
    state.time, state.count = now, count < CEILING and count or CEILING
    return start + segmentMs + windowMs
  end

  function form.giveBack(state, now, units, charged, at)
    at = math.min(at, state.time)
    local start, i = at - at % segmentMs, ${FIRST}
    while state[i] and state[i] >= start + segmentMs do i = i + 2 end
    if state[i] and state[i] >= start then state[i + 1] = math.max(0, state[i + 1] - units) end
  end

  return form
end`,
);
