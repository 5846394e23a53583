import { isAdaptive } from '../algorithms/adaptive/index.js';
import { counted } from '../common/text.js';
import type { Config } from '../config/config.js';
import type { Match } from '../request/match.js';
import { type KeyPart, labelOf, type Rule } from '../rules/rule.js';
import type { Coverage, RequestSettings } from './logs/requests.js';
import type { MissingField } from './report.js';

/** Over a window shorter than this, it matters where in its second a request fell. */
const SHORT_WINDOW_MS = 10_000;
/** Even a log of all headers hides credentials, unless it is told not to. */
const CREDENTIALS = ['authorization', 'cookie', 'proxy-authorization'];

type CoverageCount = { [Name in keyof Coverage]: Coverage[Name] extends number ? Name : never }[keyof Coverage];

/** The headers that can say who a client is. */
function idHeadersOf({ keys, apiKeyHeader, idHeader }: Config['clients']): string[] {
  return [...(keys.size > 0 ? [apiKeyHeader, 'authorization'] : []), ...(idHeader ? [idHeader] : [])];
}

/** The headers that can choose an override. */
function planHeadersOf(clients: Config['clients']): string[] {
  return [...idHeadersOf(clients), clients.tierHeader, clients.regionHeader].filter((name) => name !== undefined);
}

const headerOf = (part: KeyPart): string | undefined =>
  part.kind === 'header' ? part.name : part.kind === 'cookie' ? 'cookie' : undefined;

const matchesOf = ({ match, except = [] }: Rule): Match[] => [match, ...except];
const matchedHeadersOf = (rule: Rule): string[] => matchesOf(rule).flatMap(({ header = {} }) => Object.keys(header));
const headersOf = (rule: Rule): string[] => [
  ...rule.by.flatMap((part) => headerOf(part) ?? []),
  ...matchedHeadersOf(rule),
];

export function requestSettingsOf({ trustedProxies, clients, rules }: Config): RequestSettings {
  const headers = new Set([...planHeadersOf(clients), ...rules.flatMap(headersOf)]);
  return { trustedProxies, apiKeyHeader: clients.apiKeyHeader, headers: [...headers] };
}

const holds = ({ headers, hasAllHeaders }: Coverage, name: string): boolean =>
  headers.has(name) || (hasAllHeaders && !CREDENTIALS.includes(name));

/** Sets what the rules need against what the logs held. */
export class Evidence {
  readonly #config: Config;
  readonly #formats: readonly Coverage[];

  constructor(config: Config, formats: Iterable<Coverage>) {
    this.#config = config;
    this.#formats = [...formats];
  }

  /** What the rule needs, and at least some of the lines lacked. */
  missingFor(rule: Rule): MissingField[] {
    const { by, limits, overrides, countStatuses } = rule;
    const missing: MissingField[] = [];
    const lacks = (field: string, effect: string): void => void missing.push({ field, effect });
    const meters = [limits, ...overrides.map((override) => override.limits)].flat();
    const withoutHost = this.#total('withoutHost');
    const lacksHeader = (name: string): boolean => !this.#formats.every((format) => holds(format, name));
    const lacksCosts = this.#formats.some(({ hasCosts }) => !hasCosts);
    const lacksQueries = this.#formats.some(({ hasQueries }) => !hasQueries);

    if (matchesOf(rule).some(({ host }) => host) && withoutHost > 0)
      lacks('hosts', `${counted(withoutHost, 'request')} could not match`);
    if (matchesOf(rule).some(({ query }) => query) && lacksQueries)
      lacks('queries', 'requests could not match on them');
    if (rule.isForTools) lacks('tool calls', 'no request counted');
    for (const name of new Set(matchedHeadersOf(rule).filter(lacksHeader)))
      lacks(`header:${name}`, 'requests could not match on it');
    for (const part of by) {
      const header = headerOf(part);
      const isMissing = header
        ? lacksHeader(header)
        : (part.kind === 'attr' && this.#formats.some(({ hasAttrs }) => !hasAttrs)) ||
          (part.kind === 'body' && (part.name !== 'model' || lacksCosts)) ||
          (part.kind === 'query' && lacksQueries);
      if (isMissing)
        lacks(labelOf(part), `requests were counted by ${part.kind === 'attr' ? 'client or ' : ''}address`);
      if (part.kind === 'client' && idHeadersOf(this.#config.clients).length > 0 && this.#lacksIds()) {
        lacks('client ids', 'requests were counted by address');
      }
    }
    if (overrides.length > 0 && this.#lacksIdentities(planHeadersOf(this.#config.clients))) {
      lacks('tiers, regions and client ids', 'the overrides did not apply');
    }
    if (countStatuses && this.#total('withoutStatus') > 0) lacks('statuses', 'requests counted whatever their answer');
    if (meters.some(({ isHeld }) => isHeld) && this.#total('withoutDuration') > 0) {
      lacks('durations', 'requests freed their concurrency slots at once');
    }
    if (meters.some(isAdaptive))
      lacks('latency under a lower load', 'requests took as long as they did, whatever the adaptive limit shed');
    if (meters.some(({ windowMs }) => windowMs < SHORT_WINDOW_MS) && this.#hasWholeSeconds()) {
      lacks('fractions of a second', 'the requests of each second came as one burst, so the figures are rough');
    }
    return missing;
  }

  /** The notes that bear on every rule. */
  notes(): string[] {
    const { exempt, blocked, trustedProxies, clients, ignored } = this.#config;
    const namesCallers = this.#formats.every(({ hasIdentities }) => hasIdentities);
    const asksOthers = ignored.has('clients.lookup') || ignored.has('clients.jwt');
    const ofRequests = (counter: CoverageCount, note: string): string | false =>
      this.#total(counter) > 0 && `${counted(this.#total(counter), 'request')} ${note}`;
    return [
      this.#hasWholeSeconds() &&
        'The log has whole seconds, so the requests of each second were replayed at its start.',
      ofRequests('withoutZone', 'had a local time with no zone, which was read as UTC.'),
      ofRequests('withoutAddress', 'had no address in the log, and counted as one client.'),
      [...exempt, ...blocked].some((client) => typeof client === 'string') &&
        this.#lacksIds() &&
        'The log lacks client ids, so only addresses could be exempt or blocked.',
      asksOthers &&
        (namesCallers
          ? "Clients and tiers are those in the log. Nothing was looked up, so no client's own limits applied."
          : 'The log lacks client ids. No key was looked up and no token verified, so their callers were counted by address.'),
      clients.unknown === 'reject' &&
        !namesCallers &&
        'Where the log has no field for the client, unknown callers were counted by address, and not refused.',
      trustedProxies.length === 0 &&
        this.#formats.some(({ headers }) => headers.has('x-forwarded-for')) &&
        'The log has X-Forwarded-For, but the rules trust no proxy. If the server is behind one, set trustedProxies.',
      ofRequests('hiddenBehindProxy', 'came from a trusted proxy with no X-Forwarded-For, and counted as its own.'),
      ofRequests('assumedPreflights', 'with OPTIONS passed for CORS preflights, which meet only rules that name it.'),
      ofRequests('alreadyRefused', 'got 429 at the time, so another limit has already shaped this traffic.'),
    ].filter((note) => note !== false);
  }

  #total(counter: CoverageCount): number {
    return this.#formats.reduce((sum, format) => sum + format[counter], 0);
  }

  #hasWholeSeconds(): boolean {
    return this.#formats.some(({ hasFractions }) => !hasFractions);
  }

  #lacksIds(): boolean {
    return this.#lacksIdentities(idHeadersOf(this.#config.clients));
  }

  #lacksIdentities(headers: readonly string[]): boolean {
    return this.#formats.some((format) => !format.hasIdentities && !headers.some((name) => holds(format, name)));
  }
}
