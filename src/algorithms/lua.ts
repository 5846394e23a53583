import { CALENDAR_QUOTA_LUA, FIXED_WINDOW_LUA } from './fixed-window.lua.js';
import type { LuaForm } from './lua-form.js';
import { ROLLING_WINDOW_LUA } from './rolling-window.lua.js';
import { SLIDING_LOG_LUA } from './sliding-log.lua.js';
import { SLIDING_WINDOW_LUA } from './sliding-window.lua.js';
import { TALLY_LUA } from './tally.js';
import { TOKEN_BUCKET_LUA } from './token-bucket.lua.js';

/** Each algorithm's twin, by `Meter.luaForm`. The commonest come first, since Lua tries them in order. */
export const LUA_FORMS: Readonly<Record<string, LuaForm>> = {
  rolling: ROLLING_WINDOW_LUA,
  bucket: TOKEN_BUCKET_LUA,
  sliding: SLIDING_WINDOW_LUA,
  counter: FIXED_WINDOW_LUA,
  calendar: CALENDAR_QUOTA_LUA,
  log: SLIDING_LOG_LUA,
  tally: TALLY_LUA,
};
