import { isMapping } from '../../common/arguments.js';
import { DAY_MS } from '../../common/units.js';
import { asBytes } from './escapes.js';
import type { LoggedEnding, ParsedLine, Unreadable } from './parsed-line.js';
import { couldBePeer } from './peers.js';
import { isRealTime, isWholeSecond, timeOfStamp } from './time.js';

/** The named values of one line: a JSON object, a pattern's groups, or columns. */
export type LineValues = Readonly<Record<string, unknown>>;

/** Where a format keeps each fact. The values are as they were logged, and `parsedLineOf` checks them. */
export interface Fields {
  /** When the request arrived, and when it ended. One is enough. */
  readonly start?: unknown;
  readonly end?: unknown;
  /** Says that times have fractions, even where one happens to be whole. */
  readonly hasFractions?: boolean;
  readonly lacksZone?: boolean;
  readonly durationMs?: number | undefined;
  readonly address: unknown;
  readonly clientAddress?: unknown;
  /** Such as `GET /a?b=1 HTTP/1.1`. It stands for the method, the path and the query. */
  readonly request?: unknown;
  readonly method?: unknown;
  readonly path?: unknown;
  readonly query?: unknown;
  readonly host?: unknown;
  readonly status: unknown;
  readonly cost?: ParsedLine['cost'];
  /** Null says that the request reached the server. By default, status 429 is taken for a limiter's refusal. */
  readonly fate?: LoggedEnding | null;
  readonly identity?:
    | { readonly id: unknown; readonly tier: unknown; readonly region: unknown; readonly attrs?: unknown }
    | undefined;
  readonly isPreflight?: unknown;
  readonly hasAllHeaders?: boolean;
  readonly header?: (name: string) => unknown;
}

export interface LogFormat {
  readonly name: string;
  fields(values: LineValues): Fields;
  /** Undoes the format's escapes in a target or a header. By default the text is taken for UTF-8. */
  readonly decode?: (text: string) => string;
}

/** A format whose values are the named groups of its pattern. */
export interface TextFormat extends LogFormat {
  readonly pattern: RegExp;
}

const REQUEST = /^([A-Za-z][\w-]*) +((?:\/|\*|https?:\/\/)\S*)(?: +HTTP\/[\d.]+)?$/;
const METHOD = /^[A-Za-z][\w-]*$/;
const TARGET = /^(?:\/|\*|https?:\/\/)/;
/** The method of HTTP/2's preface, which a server that did not expect it logs as a request. */
const PREFACE = 'PRI';

/** Servers log a dash, or nothing, for what they do not have. */
export const textOf = (value: unknown): string | undefined =>
  typeof value === 'string' && value !== '' && value !== '-' ? value : undefined;

export function numberOf(value: unknown): number | undefined {
  const number = typeof value === 'number' ? value : Number(textOf(value));
  // JSON has numbers, such as 1e999, that no date can hold.
  return number >= 0 && number < 1e15 ? number : undefined;
}

/** More than a day means that the server was set to log another unit. */
export function durationOf(value: unknown, unitMs: number): number | undefined {
  // Rounded to microseconds, or 1.1 s would be a little more than 1,100 ms.
  const ms = Math.round((numberOf(value) ?? Infinity) * unitMs * 1000) / 1000;
  return ms <= DAY_MS ? ms : undefined;
}

/** Splits a request line. The method and the target are at 1 and 2 of the match. */
export function splitRequest(request: string): RegExpExecArray | undefined {
  const parts = REQUEST.exec(request);
  return parts && parts[1] !== PREFACE ? parts : undefined;
}

/** The value whose key, in any case, is the lower-case `name`. */
export function valueNamed(values: unknown, name: string): unknown {
  for (const key in values as LineValues) {
    if (key.length === name.length && key.toLowerCase() === name) return (values as LineValues)[key];
  }
  return undefined;
}

export function parsedLineOf(format: LogFormat, values: LineValues): ParsedLine | Unreadable {
  const { name, decode = asBytes } = format;
  const fields = format.fields(values);
  const stamp = fields.start ?? fields.end;
  const hasRequest = fields.request !== undefined || (fields.method !== undefined && fields.path !== undefined);
  if (stamp === undefined || !hasRequest) return 'unknown-format';
  const hasWholeSeconds = !fields.hasFractions && isWholeSecond(stamp);
  const time = arrivalOf(fields, hasWholeSeconds);
  if (!isRealTime(time)) return 'bad-time';
  const request = requestOf(fields);
  if (!request) return 'not-http';
  const address = textOf(fields.address);
  if (address !== undefined && !couldBePeer(address)) return 'bad-address';
  const status = numberOf(fields.status);
  const { identity, header, fate = fateOf(status) } = fields;
  return {
    format: name,
    // A refusal is logged at once, and so before the requests that had taken its room.
    time: fields.fate === 'refused' ? time + 0.5 : time,
    hasWholeSeconds,
    lacksZone: fields.lacksZone ?? false,
    durationMs: fields.durationMs ?? (hasWholeSeconds ? undefined : spanOf(fields)),
    address,
    clientAddress: textOf(fields.clientAddress),
    method: request.method,
    target: decode(request.target),
    host: textOf(fields.host),
    status,
    identity: identity && {
      id: labelOf(identity.id),
      tier: labelOf(identity.tier),
      region: labelOf(identity.region),
      attrs: labelsOf(identity.attrs),
    },
    cost: fields.cost,
    isPreflight: typeof fields.isPreflight === 'boolean' ? fields.isPreflight : undefined,
    fate: fate ?? undefined,
    hasAllHeaders: fields.hasAllHeaders ?? false,
    header: (name) => headerOf(header?.(name), decode),
  };
}

export const fateOf = (status: number | undefined): LoggedEnding | undefined =>
  status === 429 ? 'refused' : undefined;

const labelOf = (value: unknown): string | undefined => (typeof value === 'number' ? String(value) : textOf(value));

const labelsOf = (values: unknown): Record<string, string | undefined> | undefined =>
  isMapping(values)
    ? Object.fromEntries(Object.entries(values).map(([name, value]) => [name, labelOf(value)]))
    : undefined;

/** Many servers stamp a request when it ends, and a limiter meets it when it arrives. */
function arrivalOf({ start, end, durationMs = 0 }: Fields, hasWholeSeconds: boolean): number {
  if (start !== undefined) return Math.round(timeOfStamp(start));
  return Math.round(timeOfStamp(end) - (hasWholeSeconds ? 1000 * Math.round(durationMs / 1000) : durationMs));
}

const spanOf = ({ start, end }: Fields): number | undefined =>
  start === undefined || end === undefined
    ? undefined
    : durationOf(Math.round(timeOfStamp(end)) - Math.round(timeOfStamp(start)), 1);

function requestOf(fields: Fields): { method: string; target: string } | undefined {
  if (fields.request !== undefined) {
    const parts = splitRequest(textOf(fields.request) ?? '');
    return parts && { method: parts[1]!, target: parts[2]! };
  }
  const method = textOf(fields.method) ?? '';
  const path = textOf(fields.path) ?? '';
  if (!METHOD.test(method) || method === PREFACE || !TARGET.test(path)) return undefined;
  const query = path.includes('?') ? undefined : textOf(fields.query);
  return { method, target: query ? `${path}?${query.replace(/^\?/, '')}` : path };
}

function headerOf(value: unknown, decode: (text: string) => string): string | undefined {
  const text = Array.isArray(value) ? textOf(value.filter(textOf).join(', ')) : labelOf(value);
  // Caddy and Traefik hide credentials. Taken as a value, the mark would make one client of everybody.
  return text === 'REDACTED' ? '' : text && decode(text);
}
