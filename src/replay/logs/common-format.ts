import type { LogEntry, LogFormat, SkipReason } from './entry.js';
import { isRealTime, parseTime } from './time.js';

// Apache writes a quote as \" and nginx as \x22, so a bare quote always ends a field.
const QUOTED = String.raw`"([^"\\]*(?:\\.[^"\\]*)*)"`;
// Apache's vhost_combined starts with host:port.
const CLIENT = String.raw`(?:([^\s:]+):\d+\s+)??([^\s"]+)`;
// A user's name may hold anything. Otherwise the fields are counted, so that no prefix is taken for the address.
const USER = String.raw`(?:-\s.*?|\S+\s+\S+\s+)`;
const LINE = new RegExp(String.raw`^${CLIENT}\s+${USER}\[([^\]]{1,40})\]\s+${QUOTED}\s+(\d{3})\s+(?:\d+|-)(?=\s|$)`);
// nginx's stock `main` format adds X-Forwarded-For to the combined format.
const HEADERS = new RegExp(String.raw`^\s+${QUOTED}\s+${QUOTED}(?:\s+"([\da-fA-F.:, ]*)")?`);
const COMBINED_HEADERS = ['referer', 'user-agent', 'x-forwarded-for'];

const REQUEST = /^([A-Za-z][\w-]*) +((?:\/|\*|https?:\/\/)\S*)(?: +HTTP\/[\d.]+)?$/;
const ESCAPE = /\\(?:x([\da-fA-F]{2})|(["\\]))/g;

/** Reads a line in the common or combined format of nginx and Apache. */
export function parseCommonLine(line: string): LogEntry | SkipReason {
  const fields = LINE.exec(line);
  if (!fields) return 'unknown-format';
  const time = parseTime(fields[3]!);
  if (!isRealTime(time)) return 'bad-time';
  const request = REQUEST.exec(fields[4]!);
  // PRI opens an HTTP/2 connection, which the server did not expect.
  if (!request || request[1] === 'PRI') return 'not-http';
  const [target, status] = [unescaped(request[2]!), Number(fields[5])];
  return new CommonEntry(time, fields[2]!, request[1]!, target, fields[1], status, line, fields[0].length);
}

class CommonEntry implements LogEntry {
  readonly format: LogFormat;
  durationMs: number | undefined;
  readonly clientAddress = undefined;
  readonly identity = undefined;

  constructor(
    public time: number,
    readonly address: string,
    readonly method: string,
    readonly target: string,
    readonly host: string | undefined,
    readonly status: number,
    readonly line: string,
    /** Few rules read a header, so what follows the size is parsed only on demand. */
    private readonly headersAt: number,
  ) {
    this.format = line.includes('"', headersAt) ? 'combined' : 'common';
  }

  header(name: string): string | undefined {
    const index = COMBINED_HEADERS.indexOf(name);
    const value = index < 0 ? undefined : HEADERS.exec(this.line.slice(this.headersAt))?.[index + 1];
    return value && value !== '-' ? unescaped(value) : undefined;
  }
}

/** Each escaped byte becomes one character, which is how Node presents a request to a live server. */
function unescaped(text: string): string {
  if (!text.includes('\\')) return text;
  return text.replace(ESCAPE, (_, hex?: string, char?: string) => char ?? String.fromCharCode(Number(`0x${hex}`)));
}
