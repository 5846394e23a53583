import { withDeadline } from '../../common/deadline.js';
import { FORMAT_VERSION } from '../../model/record-format.js';
import { ADMIN_TIMEOUT_MS } from '../remote/remote-backend.js';
import { packed, textOf } from './bytes.js';
import type { RedisLink } from './link.js';
import { Request } from './request.js';

// A script, so that every client sends it to the stem's node and adds its own key prefix.
// Another program's key, or another store's, may start with the stem too. So a record is taken only if a scope follows
// the stem, and a log only with its record. What instances keep for themselves has no scope, and a word and a dot.
const SCRIPT = `
local stem = KEYS[1]
local keyCount, action, cursor = struct.unpack('<d', ARGV[1]), string.match(ARGV[1], '(%a+) (%d+)', 9)
local page = redis.call('SCAN', cursor, 'MATCH', string.gsub(stem, '[%*%?%[%]\\\\]', '\\\\%0') .. '*', 'COUNT', 500)
local reply = { page[1] }
for _, key in ipairs(page[2]) do
  local name, value = string.sub(key, #stem + 1), redis.call('MGET', key)[1]
  local recordName, logIds = name, 0
  if not value then recordName, logIds = string.gsub(name, '@%w+:([^:]+:)', '%1', 1) end
  local isOwn = string.find(recordName, '^[%w_./%%-]+:')
  local isRecord = isOwn and value and string.byte(value) == ${FORMAT_VERSION}
  if action == 'list' then
    if isRecord then reply[#reply + 1] = name end
  elseif keyCount > 0 and (isRecord or (isOwn and logIds > 0) or (value and string.find(name, '^:%l+%.'))) then
    redis.call('UNLINK', key)
  end
end
return reply`;

/** What follows `stem` in the key of each record. */
export async function* recordNames(link: RedisLink, stem: string): AsyncGenerator<string> {
  for await (const names of scan(link, stem, 'list')) yield* names;
}

export async function removeAll(link: RedisLink, stem: string): Promise<void> {
  for await (const _step of scan(link, stem, 'remove'));
}

async function* scan(link: RedisLink, stem: string, action: 'list' | 'remove'): AsyncGenerator<string[]> {
  let cursor = '0';
  do {
    const request = new Request([stem], packed(1, `${action} ${cursor}`));
    const step = withDeadline(ADMIN_TIMEOUT_MS, () => link.evaluate<Uint8Array[]>('eval', SCRIPT, request));
    const [next, ...names] = (await step.finally(() => request.withdraw())).map(textOf);
    cursor = next!;
    yield names;
  } while (cursor !== '0');
}
