import type { ModelCall } from '../../costs/model-call.js';
import { isPreflight } from '../../http/request.js';
import { parseAddress, TrustedProxies } from '../../request/address.js';
import type { RequestBody, RequestFacts } from '../../request/facts.js';
import { hostIn } from '../../request/target.js';
import {
  CLIENT_LEFT,
  type LoggedCost,
  type LoggedEnding,
  type LoggedIdentity,
  type ParsedLine,
} from '../formats/parsed-line.js';
import { peerOf } from '../formats/peers.js';

/** Looking for X-Forwarded-For in every line would be slow, and a proxy sets it on all of them. */
const LINES_SAMPLED = 1000;

/** What the rules file says about reading a request. It is plain data, so that another thread can be given it. */
export interface RequestSettings {
  readonly trustedProxies: readonly string[];
  readonly apiKeyHeader: string;
  /** The headers that the rules read. No others are kept. */
  readonly headers: readonly string[];
}

export class LoggedRequest implements RequestFacts {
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
    readonly fate: LoggedEnding | undefined,
  ) {}

  /** Every request's constructor arguments in one flat list, which passes between threads faster than objects. */
  static pack(requests: readonly LoggedRequest[]): unknown[] {
    const values: unknown[] = [];
    for (const each of requests) {
      values.push(each.time, each.durationMs, each.status, each.method, each.target, each.host, each.address);
      values.push(each.viaTrustedProxy, each.isPreflight, each.identity, each.headers, each.cost, each.fate);
    }
    return values;
  }

  static unpack(values: readonly unknown[]): LoggedRequest[] {
    const requests: LoggedRequest[] = [];
    for (let at = 0; at < values.length; at += LoggedRequest.length) {
      requests.push(Reflect.construct(LoggedRequest, values.slice(at, at + LoggedRequest.length)));
    }
    return requests;
  }

  /** It stands in for the body, from which the rules would estimate a cost. */
  get call(): ModelCall | 'free' | undefined {
    return this.cost?.call;
  }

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
  hasAttrs = false;
  hasCosts = false;
  hasQueries = false;
  hasAllHeaders = false;
  /** The headers that had a value on some line, among X-Forwarded-For and those that the rules read. */
  readonly headers = new Set<string>();
}

/** Turns parsed lines into the requests that a live server would have seen. */
export class RequestBuilder {
  /** Each format's coverage, by its name. */
  readonly coverage = new Map<string, Coverage>();
  readonly #settings: RequestSettings;
  readonly #proxies: TrustedProxies;

  constructor(settings: RequestSettings) {
    this.#settings = settings;
    this.#proxies = new TrustedProxies(settings.trustedProxies);
  }

  requestOf(parsed: ParsedLine): LoggedRequest {
    const { method, target, status } = parsed;
    const host = parsed.host ?? hostIn(target);
    const coverage = this.#count(parsed, host);
    const peer = peerOf(parsed.address);
    const viaTrustedProxy = parsed.address !== undefined && this.#proxies.has(peer);
    return new LoggedRequest(
      Math.floor(parsed.time),
      parsed.durationMs,
      status === CLIENT_LEFT ? undefined : status,
      method,
      target,
      host,
      this.#clientOf(parsed, peer, viaTrustedProxy, coverage),
      viaTrustedProxy,
      method === 'OPTIONS' && (parsed.isPreflight ?? this.#isPreflight(parsed, coverage)),
      parsed.identity,
      this.#headersOf(parsed, coverage),
      parsed.cost,
      parsed.fate,
    );
  }

  #count(parsed: ParsedLine, host: string | undefined): Coverage {
    let coverage = this.coverage.get(parsed.format);
    if (!coverage) {
      coverage = new Coverage();
      this.coverage.set(parsed.format, coverage);
    }
    if (coverage.requests++ < LINES_SAMPLED && forwardedForOf(parsed)) coverage.headers.add('x-forwarded-for');
    if (parsed.address === undefined) coverage.withoutAddress++;
    if (host === undefined) coverage.withoutHost++;
    if (parsed.status === undefined) coverage.withoutStatus++;
    if (parsed.durationMs === undefined) coverage.withoutDuration++;
    if (parsed.lacksZone) coverage.withoutZone++;
    if (parsed.status === 429) coverage.alreadyRefused++;
    coverage.hasFractions ||= !parsed.hasWholeSeconds;
    coverage.hasQueries ||= parsed.target.includes('?');
    coverage.hasCosts ||= parsed.cost !== undefined;
    coverage.hasIdentities ||= parsed.identity !== undefined;
    coverage.hasAttrs ||= parsed.identity?.attrs !== undefined;
    coverage.hasAllHeaders ||= parsed.hasAllHeaders === true;
    return coverage;
  }

  #clientOf(parsed: ParsedLine, peer: string | undefined, isTrusted: boolean, coverage: Coverage): string | undefined {
    const forwardedFor = isTrusted ? forwardedForOf(parsed) : undefined;
    if (forwardedFor) return this.#proxies.clientBehind(peer, forwardedFor);
    if (parsed.clientAddress !== undefined) return parseAddress(parsed.clientAddress) ?? peer;
    if (isTrusted) coverage.hiddenBehindProxy++;
    return peer;
  }

  #isPreflight(parsed: ParsedLine, coverage: Coverage): boolean {
    const { apiKeyHeader } = this.#settings;
    if (parsed.hasAllHeaders) return isPreflight(parsed, apiKeyHeader);
    const hasCredentials = [apiKeyHeader, 'authorization', 'cookie'].some((name) => parsed.header(name) !== undefined);
    // A client is known only by its credentials.
    if (parsed.target === '*' || hasCredentials || parsed.identity?.id !== undefined) return false;
    coverage.assumedPreflights++;
    return true;
  }

  #headersOf(parsed: ParsedLine, coverage: Coverage): Map<string, string> | undefined {
    let headers: Map<string, string> | undefined;
    for (const name of this.#settings.headers) {
      const value = parsed.header(name);
      if (!value) continue;
      headers ??= new Map();
      headers.set(name, value);
      coverage.headers.add(name);
    }
    return headers;
  }
}

function forwardedForOf(parsed: ParsedLine): string | undefined {
  const { address } = parsed;
  return address?.includes(',') ? address.slice(0, address.lastIndexOf(',')) : parsed.header('x-forwarded-for');
}
