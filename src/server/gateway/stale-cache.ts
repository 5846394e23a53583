import { createHash } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import CachePolicy from 'http-cache-semantics';
import { LRUCache } from 'lru-cache';
import { BoundedBody } from '../../common/bounded-body.js';
import type { GatewayConfig } from '../../config/sections/gateway.js';
import type { ResponseObserver } from './relay.js';

/** A request as the upstream sees it. */
export interface CacheRequest {
  /** The host and the target. */
  readonly url: string;
  /** They include the client's address, as `x-real-ip`. */
  readonly headers: Readonly<Record<string, string>>;
}

export interface StaleResponse {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Uint8Array;
}

/** A URL. Its copies are filed under its id, so forgetting it puts them all out of reach. */
interface Resource {
  readonly id: number;
  /** The request headers by which its last shared response varied. */
  vary: readonly string[];
}

interface Copy extends StaleResponse {
  readonly policy: CachePolicy;
  readonly storedAt: number;
}

const MAX_BODY_BYTES = 1024 * 1024;
const BYTES_PER_ENTRY = 1024;

const NEVER_SHARED_ACROSS = ['authorization', 'cookie', 'x-forwarded-host', 'x-forwarded-proto'];
const MEANT_FOR_ALL = /\b(?:public|s-maxage)\b/;
/** The library lets `max-stale` override these, which HTTP does not (RFC 9111, section 4.2.4). */
const ONLY_WHILE_FRESH = /\b(?:no-cache|proxy-revalidate|s-maxage)\b/;
/** Request headers that change from one request to the next, and say no more of who is asking than its address. */
const INCIDENTAL = new Set([
  'baggage',
  'cache-control',
  'cf-ray',
  'if-modified-since',
  'if-none-match',
  'pragma',
  'sentry-trace',
  'traceparent',
  'tracestate',
  'x-amz-cf-id',
  'x-amzn-trace-id',
  'x-correlation-id',
  'x-forwarded-for',
  'x-request-id',
]);

/** Keys are digests, so that they are short and no credential is kept. */
const digest = (parts: unknown): string => createHash('sha256').update(JSON.stringify(parts)).digest('base64');

/**
 * The last responses to GET requests, to serve in place of a refusal. It follows HTTP's rules for a shared cache,
 * and is stricter, since an API that never had a cache in front may not mark what is personal: a response that is
 * not marked as meant for all is served only to the same request from the same address.
 */
export class StaleCache {
  readonly #resources: LRUCache<string, Resource>;
  readonly #copies: LRUCache<string, Copy>;
  readonly #identityHeaders: readonly string[];
  readonly #maxAgeMs: number;
  readonly #now: () => number;
  readonly #Policy: typeof CachePolicy;
  #nextId = 0;

  /** @param identityHeaders Beside the standard ones, the headers whose values never share a copy. */
  constructor(options: GatewayConfig['staleCache'], identityHeaders: readonly string[], now: () => number) {
    this.#resources = new LRUCache({ max: options.maxEntries });
    this.#copies = new LRUCache({ max: options.maxEntries, maxSize: options.maxBytes });
    this.#identityHeaders = [...NEVER_SHARED_ACROSS, ...identityHeaders];
    this.#maxAgeMs = options.maxAge;
    this.#now = now;
    this.#Policy = class extends CachePolicy {
      now(): number {
        return now();
      }
    };
  }

  find(request: CacheRequest): StaleResponse | undefined {
    const resource = this.#resources.get(digest(request.url));
    if (!resource) return undefined;
    const copy = this.#copies.get(ownKey(resource, request)) ?? this.#copies.get(this.#sharedKey(resource, request));
    if (!copy || this.#now() - copy.storedAt > this.#maxAgeMs) return undefined;

    const { policy, headers } = copy;
    const takesStale = !ONLY_WHILE_FRESH.test(directivesOf(headers) || `${headers.pragma}`);
    if (!takesStale && policy.stale()) return undefined;
    if (!policy.satisfiesWithoutRevalidation(policyRequest(request, varyOf(headers), 'max-stale'))) return undefined;
    const age = Math.max(0, Math.floor(policy.age()));
    const marks = { age: `${age}`, 'cache-status': `sluicegate; hit; ttl=${Math.floor(policy.maxAge()) - age}` };
    return { status: copy.status, headers: { ...headers, ...marks }, body: copy.body };
  }

  /** Call it before the request is sent, so that a change made meanwhile is not undone by its response. */
  recorderFor(request: CacheRequest): ResponseObserver {
    const resource = this.#resourceAt(digest(request.url));
    let pending: Omit<Copy, 'body'> | undefined;
    const held = new BoundedBody(MAX_BODY_BYTES);
    return {
      start: (status, headers) => {
        if (saysNothingNew(status)) return;
        this.#copies.delete(ownKey(resource, request));
        this.#copies.delete(this.#sharedKey(resource, request));
        const policy = this.#policyIfStorable(request, status, headers);
        pending = policy && { status, headers, policy, storedAt: this.#now() };
      },
      data: (chunk) => void (pending && held.add(chunk)),
      end: () => {
        const body = held.bytes();
        if (pending && body) this.#store(resource, request, { ...pending, body });
      },
    };
  }

  /** For a request that may change what is at the URL. Its copies go if the upstream accepts it. */
  invalidatorFor(url: string): ResponseObserver {
    return {
      start: (status) => {
        if (status < 400) this.#resources.delete(digest(url));
      },
    };
  }

  #resourceAt(key: string): Resource {
    const resource = this.#resources.get(key) ?? { id: this.#nextId++, vary: [] };
    this.#resources.set(key, resource);
    return resource;
  }

  #policyIfStorable(request: CacheRequest, status: number, headers: IncomingHttpHeaders): CachePolicy | undefined {
    if (headers['set-cookie'] !== undefined) return undefined;
    // The library takes each header as one string, and directives in lower case.
    const joined = Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, String(value)]));
    const response = { status, headers: { ...joined, 'cache-control': directivesOf(headers) || undefined } };
    const policy = new this.#Policy(policyRequest(request, varyOf(headers)), response);
    return policy.storable() ? policy : undefined;
  }

  #store(resource: Resource, request: CacheRequest, copy: Copy): void {
    const isShared = MEANT_FOR_ALL.test(directivesOf(copy.headers));
    if (isShared) resource.vary = varyOf(copy.headers);
    const size = BYTES_PER_ENTRY + copy.body.length + JSON.stringify(copy.headers).length;
    this.#copies.set(isShared ? this.#sharedKey(resource, request) : ownKey(resource, request), copy, { size });
  }

  #sharedKey({ id, vary }: Resource, { headers }: CacheRequest): string {
    return digest([id, 'shared', [...this.#identityHeaders, ...vary].map((name) => [name, headers[name]])]);
  }
}

function ownKey({ id }: Resource, { headers }: CacheRequest): string {
  const names = Object.keys(headers).filter((name) => !INCIDENTAL.has(name));
  return digest([id, 'own', names.sort().map((name) => [name, headers[name]])]);
}

/** What the library needs of a request. It keeps what it is given, so values go in as digests. */
function policyRequest({ headers }: CacheRequest, vary: readonly string[], directive = ''): CachePolicy.Request {
  const selecting = ['authorization', ...vary].map((name) => [name, headers[name] && digest(headers[name])]);
  const control = { 'cache-control': `${directive},${directivesOf(headers)}`, pragma: headers.pragma };
  return { method: 'GET', headers: { ...Object.fromEntries(selecting), ...control } };
}

/** Not modified, a part of the whole, or a passing failure: the copy that we have is still the last one. */
const saysNothingNew = (status: number): boolean => status === 206 || status === 304 || status === 429 || status >= 500;

const directivesOf = (headers: IncomingHttpHeaders): string => String(headers['cache-control'] ?? '').toLowerCase();

const varyOf = (headers: IncomingHttpHeaders): string[] =>
  `${headers.vary ?? ''}`.toLowerCase().match(/[^\s,]+/g) ?? [];
