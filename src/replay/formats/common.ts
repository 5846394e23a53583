import { withoutBackslashes } from './escapes.js';
import { splitRequest, textOf } from './fields.js';
import type { ParsedLine, Unreadable } from './parsed-line.js';
import { couldBePeer, isAddress } from './peers.js';
import { isRealTime, parseTime } from './time.js';

// Apache writes a quote as \" and nginx as \x22, so a bare quote always ends a field.
const QUOTED = String.raw`"([^"\\]*(?:\\.[^"\\]*)*)"`;
// A virtual host may come first, with its port or as a name with dots. Some servers log X-Forwarded-For, a list, as the address.
const CLIENT = String.raw`(?:([^\s:]+(?=:\d)|[\w.-]+\.[a-zA-Z]+(?=\s))(?::\d+)?\s+)??([^\s"]+(?:(?<=,) [^\s"]+){0,32})`;
// A user's name may hold anything. Otherwise the fields are counted, so that no prefix is taken for the address.
const USER = String.raw`(?:-\s.+?|\S+\s+\S+\s+)`;
const LINE = new RegExp(String.raw`^${CLIENT}\s+${USER}\[([^\]]{1,40})\]\s+${QUOTED}\s+(\d{3}|-)\s+(?:\d+|-)(?=\s|$)`);
// nginx's stock `main` format adds X-Forwarded-For to the combined format.
const HEADERS = new RegExp(String.raw`\s+${QUOTED}\s+${QUOTED}(?:\s+${QUOTED})?`, 'y');
const COMBINED_HEADERS = ['referer', 'user-agent', 'x-forwarded-for'];
// Traefik adds a count, the router, the server and the duration.
const TRAEFIK_END = /" \d+ "[^"]*" "[^"]*" (\d+)ms$/;

/** Reads the common and combined formats. Most logs are in one of them, so they have a quick reader of their own. */
export function parseCommonLine(line: string): ParsedLine | Unreadable {
  const fields = LINE.exec(line);
  if (!fields) return 'unknown-format';
  if (!couldBePeer(fields[2]!)) return 'bad-address';
  const time = parseTime(fields[3]!);
  if (!isRealTime(time)) return 'bad-time';
  const request = splitRequest(fields[4]!);
  if (!request) return 'not-http';
  const headersAt = fields[0].length;
  const traefik = line.endsWith('ms') ? TRAEFIK_END.exec(line) : null;
  return {
    format: traefik ? 'traefik-common' : line.includes('"', headersAt) ? 'combined' : 'common',
    time,
    hasWholeSeconds: true,
    durationMs: traefik ? Number(traefik[1]) : undefined,
    address: textOf(fields[2]),
    method: request[1]!,
    target: withoutBackslashes(request[2]!),
    host: fields[1],
    status: fields[5] === '-' ? undefined : Number(fields[5]),
    header: (name) => headerIn(line, headersAt, name),
  };
}

/** Few rules read a header, so what follows the size is parsed only on demand. */
function headerIn(line: string, headersAt: number, name: string): string | undefined {
  const index = COMBINED_HEADERS.indexOf(name);
  if (index < 0) return undefined;
  HEADERS.lastIndex = headersAt;
  const logged = textOf(HEADERS.exec(line)?.[index + 1]);
  const value = logged && withoutBackslashes(logged);
  // Other formats keep other things in that place, such as a duration or a request's id.
  return name !== 'x-forwarded-for' || value?.split(',').some(isAddress) ? value : undefined;
}
