import { withoutBackslashes } from './escapes.js';
import { fateOf, splitRequest, textOf } from './fields.js';
import type { LoggedEnding, ParsedLine, Unreadable } from './parsed-line.js';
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
  return request ? new CommonLine(line, fields, time, request) : 'not-http';
}

/** Thousands wait to be sorted, and a closure for each one's headers would double what the collector has to move. */
class CommonLine implements ParsedLine {
  readonly format: string;
  readonly hasWholeSeconds = true;
  durationMs: number | undefined;
  readonly address: string | undefined;
  readonly method: string;
  readonly target: string;
  readonly host: string | undefined;
  readonly status: number | undefined;
  readonly #line: string;
  readonly #headersAt: number;

  constructor(
    line: string,
    fields: RegExpExecArray,
    public time: number,
    request: RegExpExecArray,
  ) {
    this.#line = line;
    this.#headersAt = fields[0].length;
    const traefik = line.endsWith('ms') ? TRAEFIK_END.exec(line) : null;
    this.format = traefik ? 'traefik-common' : line.includes('"', this.#headersAt) ? 'combined' : 'common';
    this.durationMs = traefik ? Number(traefik[1]) : undefined;
    this.address = textOf(fields[2]);
    this.method = request[1]!;
    this.target = withoutBackslashes(request[2]!);
    this.host = fields[1];
    this.status = fields[5] === '-' ? undefined : Number(fields[5]);
  }

  get fate(): LoggedEnding | undefined {
    return fateOf(this.status);
  }

  /** Few rules read a header, so what follows the size is parsed only on demand. */
  header(name: string): string | undefined {
    const index = COMBINED_HEADERS.indexOf(name);
    if (index < 0) return undefined;
    HEADERS.lastIndex = this.#headersAt;
    const logged = textOf(HEADERS.exec(this.#line)?.[index + 1]);
    const value = logged && withoutBackslashes(logged);
    // Other formats keep other things in that place, such as a duration or a request's id.
    return name !== 'x-forwarded-for' || value?.split(',').some(isAddress) ? value : undefined;
  }
}
