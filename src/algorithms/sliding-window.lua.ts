/** The twin of sliding-window.ts. A state is pairs of time and count, newest first. */
export const SLIDING_WINDOW_LUA: string = `function(windowMs, segmentMs)
  local form = {}

  function form.used(state, now)
    local elapsed = now % segmentMs
    local fadingFrom, whole, fading = now - elapsed - windowMs, 0, 0
    for i = 1, #state, 2 do
      if state[i] < fadingFrom then break end
      if state[i] < fadingFrom + segmentMs then fading = fading + state[i + 1] else whole = whole + state[i + 1] end
    end
    if fading == 0 then return whole end
    return whole + fading - mulDiv(fading, elapsed, 0, segmentMs)
  end

  function form.charge(state, now, units)
    local start = now - now % segmentMs
    if state[1] < start then
      local kept = 2
      while kept < #state and state[kept + 1] >= start - windowMs and state[kept + 1] > 0 do kept = kept + 2 end
      for i = #state, kept + 3, -1 do state[i] = nil end
      for i = kept, 1, -1 do state[i + 2] = state[i] end
      state[2] = 0
    end
    local count = state[2] + units
    state[1], state[2] = now, count < CEILING and count or CEILING
    return 0
  end

  function form.giveBack(state, now, units, charged, at)
    at = math.min(at, state[1])
    local start, i = at - at % segmentMs, 1
    while state[i] and state[i] >= start + segmentMs do i = i + 2 end
    if state[i] and state[i] >= start then state[i + 1] = math.max(0, state[i + 1] - units) end
  end

  function form.freeAt(state, room)
    local i = 1
    while state[i] do
      local start, count = state[i] - state[i] % segmentMs, 0
      while state[i] and state[i] >= start do count, i = count + state[i + 1], i + 2 end
      if count > room then return start + windowMs + segmentMs - mulDiv(room, segmentMs, 0, count) end
      room = room - count
    end
    return 0
  end

  return form
end`;
