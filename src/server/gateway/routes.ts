import type { IncomingMessage } from 'node:http';
import type { Config } from '../../config/config.js';
import type { Match } from '../../request/match.js';
import { Matcher } from '../../request/matcher.js';
import { isSecretName } from '../../rules/keys.js';
import type { HeaderChanges } from './headers.js';
import { Secrets } from './secrets.js';
import type { Upstream } from './upstream.js';

/** Where providers look for a key. */
const KEY_HEADERS = ['authorization', 'x-api-key', 'api-key', 'x-goog-api-key'];

export interface Route {
  readonly match: Match;
  readonly upstream: Upstream;
  /** The upstream's own headers, and the removal of the client's key. Undefined if it has none. */
  readonly headers: HeaderChanges | undefined;
  /** Undefined unless one of them is a key. */
  readonly secrets: Secrets | undefined;
}

/** Gives the function that finds a request's route. */
export function routeFinder(
  { gateway, clients }: Config,
  upstreams: ReadonlyMap<string, Upstream>,
): (request: IncomingMessage) => Route | undefined {
  const keyHeaders = [...KEY_HEADERS, clients.apiKeyHeader];
  const withoutKeys = Object.fromEntries(keyHeaders.map((name) => [name, undefined]));
  const secretsIn = (headers: Record<string, string> = {}): Secrets | undefined => {
    const names = Object.keys(headers).filter((name) => name === clients.apiKeyHeader || isSecretName(name));
    return names.length > 0 ? new Secrets(names.map((name) => headers[name]!)) : undefined;
  };
  const routes = gateway!.upstream.map(({ match, url, headers }) => ({
    match,
    upstream: upstreams.get(url)!,
    headers: headers && { ...withoutKeys, ...headers },
    secrets: secretsIn(headers),
  }));
  const [first] = routes;
  if (Object.keys(first!.match).length === 0) return () => first;
  const matcher = new Matcher(routes);
  return ({ method, url, headers }) => matcher.first(method!, url!, headers.host);
}
