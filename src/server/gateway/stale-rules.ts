import type { IncomingMessage, ServerResponse } from 'node:http';
import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../../config/config.js';
import type { GatewayConfig } from '../../config/sections/gateway.js';
import { hasBody } from '../../http/body.js';
import type { Answer, HeaderList } from '../../http/types.js';
import { Matcher } from '../../request/matcher.js';
import type { Rule } from '../../rules/rule.js';
import { responseHeaders } from './headers.js';
import type { ResponseObserver } from './relay.js';
import { type CacheRequest, StaleCache } from './stale-cache.js';

const SAFE_METHODS = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'QUERY']);

/** Joins the rules that have `action: stale` to the cache. Only responses that such a rule covers are kept. */
export class StaleRules {
  readonly #rules: Matcher<Rule>;
  readonly #cache: StaleCache;
  /** The copies outlive a reload that changes none of this. */
  readonly #basis: unknown;

  static of(config: Config, settings: GatewayConfig, now: () => number, previous?: StaleRules): StaleRules | undefined {
    const rules = config.rules.filter(({ action, shadow }) => action === 'stale' && !shadow);
    return rules.length === 0 ? undefined : new StaleRules(rules, identityHeadersOf(config), settings, now, previous);
  }

  private constructor(
    rules: readonly Rule[],
    identityHeaders: readonly string[],
    { staleCache, upstream }: GatewayConfig,
    now: () => number,
    previous: StaleRules | undefined,
  ) {
    this.#rules = new Matcher(rules);
    this.#basis = [identityHeaders, staleCache, upstream];
    const isSame = previous !== undefined && isDeepStrictEqual(previous.#basis, this.#basis);
    this.#cache = isSame ? previous.#cache : new StaleCache(staleCache, identityHeaders, now);
  }

  /** For a request on its way to the upstream, with the headers that it takes there. */
  observerFor(request: IncomingMessage, answer: Answer, forwarded: HeaderList): ResponseObserver | undefined {
    if (!SAFE_METHODS.has(request.method!)) return this.#cache.invalidatorFor(urlOf(request));
    // The answer to a flagged request may be a lesser one.
    if (request.method !== 'GET' || answer.flag !== undefined || !isPlain(request)) return undefined;
    if (this.#rules.all('GET', request.url!, request.headers.host).length === 0) return undefined;
    return this.#cache.recorderFor(cacheRequest(request, forwarded));
  }

  /** Returns false if there is no copy that this request may have. */
  serve(request: IncomingMessage, response: ServerResponse, answer: Answer, forwarded: HeaderList): boolean {
    const isRead = (request.method === 'GET' || request.method === 'HEAD') && isPlain(request);
    const copy = isRead ? this.#cache.find(cacheRequest(request, forwarded)) : undefined;
    if (copy) response.writeHead(copy.status, responseHeaders(copy.headers, answer.headers)).end(copy.body);
    return copy !== undefined;
  }
}

function identityHeadersOf({ clients, rules }: Config): string[] {
  const countedBy = rules.flatMap(({ by }) => by.flatMap((part) => (part.kind === 'header' ? part.name : [])));
  const matches = rules.flatMap(({ match, except = [] }) => [match, ...except]);
  const matchedOn = matches.flatMap(({ header = {} }) => Object.keys(header));
  const { apiKeyHeader, idHeader, tierHeader, regionHeader } = clients;
  const names = [apiKeyHeader, idHeader, tierHeader, regionHeader, ...countedBy, ...matchedOn];
  return [...new Set(names.filter((name) => name !== undefined))];
}

/** Whether its target and headers are all that its response depends on. */
const isPlain = (request: IncomingMessage): boolean => !hasBody(request) && request.headers.upgrade === undefined;

const urlOf = ({ headers, url }: IncomingMessage): string => `${headers.host} ${url}`;

function cacheRequest(request: IncomingMessage, forwarded: HeaderList): CacheRequest {
  const headers: Record<string, string> = Object.create(null);
  for (let i = 0; i < forwarded.length; i += 2) {
    const name = forwarded[i]!.toLowerCase();
    headers[name] = name in headers ? `${headers[name]}, ${forwarded[i + 1]}` : forwarded[i + 1]!;
  }
  return { url: urlOf(request), headers };
}
