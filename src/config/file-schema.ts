import { z } from 'zod';
import type { Meter } from '../algorithms/limit.js';
import type { ArgumentError } from '../common/arguments.js';
import { isMapping, listOf } from '../common/arguments.js';
import { MAX_TIMEOUT_MS } from '../limiter/limiter.js';
import { takesThresholds } from '../model/thresholds.js';
import { DEFAULT_IPV6_PREFIX, parseRange, proxyRanges, type Range } from '../request/address.js';
import { DIALECTS, parseCors, parseDialects } from '../rules/settings.js';
import { checkLogLength } from '../stores/records/whole-records.js';
import { choice, duration, field, mappings, noneOrMany, readText, refuse, text, wholeNumber } from './fields.js';
import { onStoreFailure, ruleSchema } from './rule-schema.js';
import { adminSection } from './sections/admin.js';
import { clientsSection } from './sections/clients.js';
import { gatewaySection } from './sections/gateway.js';
import { DELIVERY_KEYS } from './sections/notify.js';
import { serviceSection } from './sections/service.js';
import { storeSection } from './sections/store.js';

const MAX_RULES = 10_000;

/** A slip in an address must not pass for a client id. */
const LIKE_AN_ADDRESS = /^\d+\.[\d*x]+\.|^[\da-f]{0,4}:[\da-f]{0,4}:|^[\d.]+\/|^[\d.]+[,-] ?\d+\./i;

export const listedCaller = field({ type: ['string', 'number'] }, (value): Range | string => {
  const item = readText(value);
  if (item.startsWith('client:')) return item.slice('client:'.length);
  if (item.includes(', ')) refuse('List several in brackets: [a, b].');
  const remedy = 'Write an address or a range, such as 192.0.2.0/24. If it is a client id, put client: before it.';
  return parseRange(item.replace(/^ip:/, '')) ?? (LIKE_AN_ADDRESS.test(item) ? refuse(remedy) : item);
});

const proxy = field({ type: 'string' }, (value) => {
  proxyRanges(readText(value));
  return readText(value);
});

function readCurrency(value: unknown): string {
  const code = readText(value).toUpperCase();
  return /^[A-Z]{3}$/.test(code) ? code : refuse("Write the currency's three letters, such as USD or EUR.");
}

export const fileSchema = z.strictObject({
  $schema: text.optional().describe('For editors.'),
  store: storeSection,
  onStoreFailure: onStoreFailure.optional(),
  storeTimeout: duration(MAX_TIMEOUT_MS).optional().describe('How long the store has to answer. Default: 250ms.'),
  gateway: gatewaySection.optional(),
  service: serviceSection.optional(),
  admin: adminSection.optional(),
  trustedProxies: noneOrMany(proxy)
    .default([])
    .describe('Addresses and ranges whose X-Forwarded-For is believed, or loopback, private or unix.'),
  ipv6Prefix: wholeNumber(1, 128)
    .default(DEFAULT_IPV6_PREFIX)
    .describe('IPv6 clients are grouped by this many leading bits.'),
  headers: field({ type: ['array', 'string', 'boolean'], examples: [DIALECTS.slice(0, 2), 'none'] }, parseDialects)
    .optional()
    .describe(
      `The rate limit headers to send: none, or some of ${DIALECTS.join(', ')}. Default: x-ratelimit and draft-8.`,
    ),
  cors: field({ type: ['array', 'string', 'boolean'] }, parseCors)
    .optional()
    .describe('Which pages may read a refusal: true for any without cookies (the default), false, or origins.'),
  errors: choice(['problem', 'llm'])
    .optional()
    .describe("The form of refusals: problem (the default), or llm for OpenAI's and Anthropic's SDKs."),
  currency: field({ type: 'string', examples: ['USD', 'EUR'] }, readCurrency)
    .optional()
    .describe('That of the prices. It is only for showing amounts.'),
  contact: text.optional().describe('Where a refused client can ask for more. It goes in every refusal.'),
  exempt: noneOrMany(listedCaller).default([]).describe('Addresses, ranges and client ids that meet no rule.'),
  blocked: noneOrMany(listedCaller).default([]).describe('Addresses, ranges and client ids that are always refused.'),
  clients: clientsSection,
  rules: mappings(ruleSchema).describe('Every rule that matches a request applies, all or nothing.'),
});

/** `fileSchema`, with the mistakes that only show in the whole file. */
export const checkedFileSchema = fileSchema.transform((config, context) => {
  for (const [i, rule] of config.rules.entries()) {
    if (!rule.notify || [rule, ...rule.overrides].some(({ limits }) => limits.some(takesThresholds))) continue;
    context.addIssue(issue(['rules', i, 'notify'], 'Give the rule a calendar-quota or a fixed-window limit to watch.'));
  }
  const { store } = config;
  if (store.kind === 'memory' || store.kind === 'redis') return config;
  const check = (limits: readonly Meter[], ...path: PropertyKey[]): void => {
    for (const [i, limit] of limits.entries()) {
      try {
        if (store.kind === 'given') store.backend.checkLimit(limit);
        else checkLogLength(limit);
      } catch (error) {
        context.addIssue(issue(['rules', ...path, 'limits', i, 'limit'], (error as ArgumentError).remedy));
      }
    }
  };
  for (const [i, { limits, overrides }] of config.rules.entries()) {
    check(limits, i);
    for (const [j, override] of overrides.entries()) check(override.limits, i, 'overrides', j);
  }
  return config;
});

export type FileSettings = z.output<typeof fileSchema>;

type Issue = { code: 'custom'; path: PropertyKey[]; message: string };

const itemsOf = (list: unknown): unknown[] => (Array.isArray(list) ? list : []);

const issue = (path: PropertyKey[], message: string): Issue => ({ code: 'custom', path, message });

function repeats(list: unknown, path: string[], key: string, remedy: (first: number) => string): Issue[] {
  const firsts = new Map<string, number>();
  return itemsOf(list).flatMap((item, i) => {
    if (!isMapping(item) || !['string', 'number'].includes(typeof item[key])) return [];
    const value = String(item[key]).trim().toLowerCase();
    const first = firsts.get(value);
    if (first === undefined) firsts.set(value, i);
    return first === undefined ? [] : [issue([...path, i, key], remedy(first))];
  });
}

function unaddressed(rules: unknown, ignore: readonly string[]): Issue[] {
  const needed = DELIVERY_KEYS.filter((key) => !ignore.includes(`rules.notify.${key}`));
  return listOf<unknown>(rules).flatMap((rule, i) => {
    const notify = isMapping(rule) && rule.notify;
    const missing = isMapping(notify) ? needed.filter((key) => !(key in notify)) : [];
    const path = Array.isArray(rules) ? ['rules', i, 'notify'] : ['rules', 'notify'];
    return missing.length > 0 ? [issue(path, `Add ${missing.join(' and ')}.`)] : [];
  });
}

export function crossCheck(root: unknown, ignore: readonly string[]): Issue[] {
  if (!isMapping(root)) return [];
  const keys = isMapping(root.clients) ? root.clients.keys : [];
  return [
    ...(itemsOf(root.rules).length > MAX_RULES ? [issue(['rules'], `List at most ${MAX_RULES} rules.`)] : []),
    ...unaddressed(root.rules, ignore),
    ...repeats(root.rules, ['rules'], 'name', (first) => `rules[${first}] has this name too. Give each its own.`),
    ...repeats(
      keys,
      ['clients', 'keys'],
      'sha256',
      (first) => `keys[${first}] has the same digest. List each key once.`,
    ),
  ];
}
