import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import type { Config } from '../../config/config.js';
import { FLAG_HEADER } from '../../http/flag.js';
import { addHeaders } from '../../http/merge.js';
import type { Answer, HeaderList } from '../../http/types.js';

/** They describe one connection, so they stop at the gateway (RFC 9110, section 7.6.1). */
const HOP_BY_HOP = new Set([
  'connection',
  'http2-settings',
  'keep-alive',
  'proxy-authenticate',
  'proxy-authorization',
  'proxy-connection',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
]);

/** The gateway answers or writes these itself. */
const NEVER_COPIED = new Set([...HOP_BY_HOP, 'expect', 'host', 'x-forwarded-for', 'x-real-ip', FLAG_HEADER]);

/** The further headers that `Connection` marks as hop-by-hop. */
function namedIn(connection: string | string[] | undefined): Set<string> | undefined {
  if (connection === undefined || connection === 'keep-alive') return undefined;
  return new Set(`${connection}`.toLowerCase().split(/[\s,]+/));
}

/** Writes the headers of requests to an upstream. */
export class Forwarding {
  /** Each as the file spells it, by its name with dashes. */
  readonly #identityHeaders: ReadonlyMap<string, string>;
  readonly #apiKeyHeader: string;
  readonly #dashedApiKeyHeader: string;

  constructor({ apiKeyHeader, idHeader, tierHeader, regionHeader }: Config['clients']) {
    const names = [idHeader, tierHeader, regionHeader].filter((name) => name !== undefined);
    this.#identityHeaders = new Map(names.map((name) => [name.replaceAll('_', '-'), name]));
    this.#apiKeyHeader = apiKeyHeader;
    this.#dashedApiKeyHeader = apiKeyHeader.replaceAll('_', '-');
  }

  /** The client's own headers keep their order, case and repeats. */
  headersFor(request: IncomingMessage, answer: Answer, ownHost: string | undefined): string[] {
    const { headers, rawHeaders } = request;
    const { flag } = answer;
    const { viaTrustedProxy = false, address } = answer.facts;
    const host = ownHost ?? headers.host;
    const list = host ? ['host', host] : [];
    const hopByHop = namedIn(headers.connection);
    for (let i = 0; i < rawHeaders.length; i += 2) {
      const name = rawHeaders[i]!.toLowerCase();
      if (this.#passes(name, viaTrustedProxy) && !hopByHop?.has(name)) list.push(rawHeaders[i]!, rawHeaders[i + 1]!);
    }

    const peer = request.socket.remoteAddress?.replace(/^::ffff:/, '') ?? 'unknown';
    const earlier = viaTrustedProxy ? headers : undefined;
    const chain = earlier?.['x-forwarded-for'];
    list.push('x-forwarded-for', chain ? `${chain}, ${peer}` : peer, 'x-real-ip', address ?? peer);
    if (!earlier?.['x-forwarded-proto']) list.push('x-forwarded-proto', 'http');
    if (!earlier?.['x-forwarded-host'] && headers.host) list.push('x-forwarded-host', headers.host);
    if (flag !== undefined) list.push(FLAG_HEADER, flag);
    return list;
  }

  #passes(name: string, viaTrustedProxy: boolean): boolean {
    // CGI, WSGI and Rack applications cannot tell an underscore from a dash.
    const dashed = name.includes('_') ? name.replaceAll('_', '-') : name;
    if (NEVER_COPIED.has(dashed)) return false;
    if (dashed === this.#dashedApiKeyHeader) return name === this.#apiKeyHeader;
    const isForwarding = dashed.startsWith('x-forwarded-') || dashed === 'forwarded';
    const spelling = isForwarding ? dashed : this.#identityHeaders.get(dashed);
    // A proxy overwrites only the spelling that it knows. Any other came from its client.
    return spelling === undefined || (viaTrustedProxy && name === spelling);
  }
}

/** By their names in lower case. One without a value is removed. */
export type HeaderChanges = Readonly<Record<string, string | undefined>>;

export function withChanges(headers: HeaderList, changes: HeaderChanges): string[] {
  const list: string[] = [];
  for (let i = 0; i < headers.length; i += 2) {
    if (!Object.hasOwn(changes, headers[i]!.toLowerCase())) list.push(headers[i]!, headers[i + 1]!);
  }
  for (const name in changes) if (changes[name] !== undefined) list.push(name, changes[name]);
  return list;
}

/** An upstream's response headers, less those of its connection. */
export function endToEnd(received: IncomingHttpHeaders): IncomingHttpHeaders {
  const hopByHop = namedIn(received.connection);
  const headers: IncomingHttpHeaders = {};
  for (const name in received) if (!HOP_BY_HOP.has(name) && !hopByHop?.has(name)) headers[name] = received[name];
  return headers;
}

/** An upstream's headers with ours, as `writeHead` takes them. */
export function responseHeaders(headers: IncomingHttpHeaders, limitHeaders: HeaderList): string[] {
  for (let i = 0; i < limitHeaders.length; i += 2) {
    if (headers[limitHeaders[i]!] !== undefined) return responseHeaders(merged(headers, limitHeaders), []);
  }
  const list: unknown[] = [];
  for (const name in headers) if (name !== 'content-length') list.push(name, headers[name]);
  for (const each of limitHeaders) list.push(each);
  // Last, since Node garbles a file name that is not ASCII in a Content-Disposition that follows it.
  if (headers['content-length'] !== undefined) list.push('content-length', headers['content-length']);
  return list as string[];
}

/** For an upstream that has a limiter or a CORS policy of its own. */
function merged(theirs: IncomingHttpHeaders, ours: HeaderList): IncomingHttpHeaders {
  const headers = new Map(Object.entries(theirs));
  addHeaders({ getHeader: (name) => headers.get(name), setHeader: (name, value) => headers.set(name, value) }, ours);
  return Object.fromEntries(headers);
}
