import type { RequestFacts } from '../request/facts.js';
import { Matcher } from '../request/matcher.js';
import { isSecretName } from './keys.js';
import type { KeyPart, Rule } from './rule.js';
import type { RuleSettings, UpstreamScope } from './settings.js';

/** Whether the owner of a key gives the value of this part of `by`. */
const isOfOwner = (part: KeyPart, { clients }: RuleSettings): boolean =>
  part.kind === 'attr' || (part.kind === 'header' && part.name === clients.apiKeyHeader);

/** `unknown: reject` holds where an unknown caller would be counted by address, and could be refused. */
export const needsKnownCaller = ({ by, shadow, action }: Rule, config: RuleSettings): boolean =>
  config.clients.unknown === 'reject' &&
  !shadow &&
  action !== 'flag' &&
  by.some((part) => part.kind === 'client' || isOfOwner(part, config));

const knowsCallers = ({ clients, ignored }: RuleSettings): boolean =>
  clients.keys.size > 0 ||
  (clients.keysFile ?? clients.lookup ?? clients.jwt ?? clients.idHeader) !== undefined ||
  ignored.has('clients.lookup') ||
  ignored.has('clients.jwt');

/** A stranger must not spend a provider's key. `unknown: reject` takes any header of an upstream for one. */
function isForKnownCallers({ headers }: UpstreamScope, config: RuleSettings): boolean {
  const { unknown, apiKeyHeader } = config.clients;
  if (!headers || unknown) return headers !== undefined && unknown === 'reject';
  return knowsCallers(config) && Object.keys(headers).some((name) => name === apiKeyHeader || isSecretName(name));
}

/** Gives the test of whether a request's upstream is closed to unknown callers, or nothing if none is. */
export function upstreamGuard(config: RuleSettings): ((facts: RequestFacts) => boolean) | undefined {
  const upstreams = config.gateway?.upstream ?? config.ignoredUpstreams ?? [];
  const scopes = upstreams.map((each) => ({ match: each.match, isClosed: isForKnownCallers(each, config) }));
  if (!scopes.some(({ isClosed }) => isClosed)) return undefined;
  const matcher = new Matcher(scopes);
  return ({ method, target, host }) => matcher.first(method, target, host)?.isClosed === true;
}

/** Whether the rules read more of a key's owner than the id and the tier. */
export const needsWholeOwner = (config: RuleSettings): boolean =>
  config.rules.some(
    ({ by, overrides }) => by.some((part) => isOfOwner(part, config)) || overrides.some(({ region }) => region),
  );
