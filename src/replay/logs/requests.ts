import { isPreflight } from '../../http/request.js';
import { parseAddress, TrustedProxies } from '../../request/address.js';
import type { RequestBody, RequestFacts } from '../../request/facts.js';
import { hostIn } from '../../request/target.js';
import { CLIENT_LEFT, type LogEntry, type LoggedCost, type LoggedIdentity } from '../formats/entry.js';

/** Looking for X-Forwarded-For in every line would be slow, and a proxy sets it on all of them. */
const LINES_SAMPLED = 1000;
/** As nginx, HAProxy and Caddy write it. */
const UNIX_SOCKET = /^(?:unix:?|@)$/;

/** What the rules file says about reading a request. It is plain data, so that another thread can be given it. */
export interface RequestSettings {
  readonly trustedProxies: readonly string[];
  readonly apiKeyHeader: string;
  /** The headers that the rules read. No others are kept. */
  readonly headers: readonly string[];
}

export class LoggedRequest implements RequestFacts {
  clientId: string | undefined = undefined;

  constructor(
    readonly time: number,
    readonly durationMs: number | undefined,
    /** Undefined if the client left first, or the log does not say. */
    readonly status: number | undefined,
    readonly method: string,
    readonly target: string,
    readonly host: string | undefined,
    readonly address: string | undefined,
    readonly viaTrustedProxy: boolean,
    readonly isPreflight: boolean,
    readonly identity: LoggedIdentity | undefined,
    readonly headers: ReadonlyMap<string, string> | undefined,
    readonly cost: LoggedCost | undefined,
  ) {}

  /** Of a body, only the model is ever logged. */
  get body(): RequestBody | undefined {
    const model = this.cost?.model;
    return model === undefined ? undefined : { json: { model }, values: (field) => (field === 'model' ? [model] : []) };
  }

  header(name: string): string | undefined {
    return this.headers?.get(name);
  }
}

/** What the lines of one format held, and what had to be assumed of them. */
export class Coverage {
  requests = 0;
  withoutAddress = 0;
  withoutHost = 0;
  withoutStatus = 0;
  withoutDuration = 0;
  withoutZone = 0;
  hiddenBehindProxy = 0;
  assumedPreflights = 0;
  alreadyRefused = 0;
  hasFractions = false;
  hasIdentities = false;
  hasCosts = false;
  hasQueries = false;
  hasAllHeaders = false;
  /** Of those that the rules read, and X-Forwarded-For, the ones that had a value on some line. */
  readonly headers = new Set<string>();
}

/** Turns entries into the requests that a live server would have seen. */
export class RequestBuilder {
  /** By the name of the format. */
  readonly coverage = new Map<string, Coverage>();
  readonly #settings: RequestSettings;
  readonly #proxies: TrustedProxies;

  constructor(settings: RequestSettings) {
    this.#settings = settings;
    this.#proxies = new TrustedProxies(settings.trustedProxies);
  }

  requestOf(entry: LogEntry): LoggedRequest {
    const { method, target, status } = entry;
    const host = entry.host ?? hostIn(target);
    const coverage = this.#count(entry, host);
    const peer = peerOf(entry.address);
    const viaTrustedProxy = entry.address !== undefined && this.#proxies.has(peer);
    return new LoggedRequest(
      entry.time,
      entry.durationMs,
      status === CLIENT_LEFT ? undefined : status,
      method,
      target,
      host,
      this.#clientOf(entry, peer, viaTrustedProxy, coverage),
      viaTrustedProxy,
      method === 'OPTIONS' && this.#isPreflight(entry, coverage),
      entry.identity,
      this.#headersOf(entry, coverage),
      entry.cost,
    );
  }

  #count(entry: LogEntry, host: string | undefined): Coverage {
    let coverage = this.coverage.get(entry.format);
    if (!coverage) {
      coverage = new Coverage();
      this.coverage.set(entry.format, coverage);
    }
    if (coverage.requests++ < LINES_SAMPLED && forwardedForOf(entry)) coverage.headers.add('x-forwarded-for');
    if (entry.address === undefined) coverage.withoutAddress++;
    if (host === undefined) coverage.withoutHost++;
    if (entry.status === undefined) coverage.withoutStatus++;
    if (entry.durationMs === undefined) coverage.withoutDuration++;
    if (entry.lacksZone) coverage.withoutZone++;
    if (entry.status === 429) coverage.alreadyRefused++;
    coverage.hasFractions ||= !entry.hasWholeSeconds;
    coverage.hasQueries ||= entry.target.includes('?');
    coverage.hasCosts ||= entry.cost !== undefined;
    coverage.hasIdentities ||= entry.identity !== undefined;
    coverage.hasAllHeaders ||= entry.hasAllHeaders;
    return coverage;
  }

  #clientOf(entry: LogEntry, peer: string | undefined, isTrusted: boolean, coverage: Coverage): string | undefined {
    const forwardedFor = isTrusted ? forwardedForOf(entry) : undefined;
    if (forwardedFor) return this.#proxies.clientBehind(peer, forwardedFor);
    if (entry.clientAddress !== undefined) return parseAddress(entry.clientAddress) ?? peer;
    if (isTrusted) coverage.hiddenBehindProxy++;
    return peer;
  }

  #isPreflight(entry: LogEntry, coverage: Coverage): boolean {
    const { apiKeyHeader } = this.#settings;
    if (entry.hasAllHeaders) return isPreflight(entry, apiKeyHeader);
    const hasCredentials = [apiKeyHeader, 'authorization', 'cookie'].some((name) => entry.header(name) !== undefined);
    // A client is known only by its credentials.
    if (entry.target === '*' || hasCredentials || entry.identity?.id !== undefined) return false;
    coverage.assumedPreflights++;
    return true;
  }

  #headersOf(entry: LogEntry, coverage: Coverage): Map<string, string> | undefined {
    let headers: Map<string, string> | undefined;
    for (const name of this.#settings.headers) {
      const value = entry.header(name);
      if (!value) continue;
      headers ??= new Map();
      headers.set(name, value);
      coverage.headers.add(name);
    }
    return headers;
  }
}

function peerOf(hops: string | undefined): string | undefined {
  if (hops === undefined) return undefined;
  const last = hops.includes(',') ? hops.slice(hops.lastIndexOf(',') + 1).trim() : hops;
  // A server may log a client's host name, which tells clients apart as well as an address does.
  return parseAddress(last) ?? (UNIX_SOCKET.test(last) ? undefined : last);
}

function forwardedForOf(entry: LogEntry): string | undefined {
  const { address } = entry;
  return address?.includes(',') ? address.slice(0, address.lastIndexOf(',')) : entry.header('x-forwarded-for');
}
