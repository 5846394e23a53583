import { isAdaptive } from '../algorithms/adaptive/index.js';
import { nearest } from '../common/suggest.js';
import { describeBy, describeOverride } from '../reports/describe.js';
import { TRUSTS_EVERYONE, TrustedProxies } from '../request/address.js';
import { needsKnownCaller, upstreamGuard } from '../rules/callers.js';
import { labelOf, type Override, type Rule } from '../rules/rule.js';
import type { Config } from './config.js';
import { MAX_WARNINGS } from './mistakes.js';

const MAX_COMPARED = 100;
const MIN_SECRET_LENGTH = 32;

/** Whether everyone whom `later` fits has been taken by `earlier`. */
function covers(earlier: Override, later: Override): boolean {
  const isWider = (wide?: readonly string[], narrow?: readonly string[]): boolean =>
    !wide || (narrow?.every((name) => wide.includes(name)) ?? false);
  return (
    isWider(earlier.tier, later.tier) && isWider(earlier.region, later.region) && isWider(earlier.client, later.client)
  );
}

function* warningsAboutTiers(named: readonly string[], tiers: readonly string[]): Generator<string> {
  for (const tier of named) {
    const meant = tiers.includes(tier.toLowerCase()) ? undefined : nearest(tier, tiers);
    if (meant) yield `no API key has the tier ${tier}. Did you mean ${meant}?`;
  }
}

function* warningsAboutOverload(rule: Rule, tiers: readonly string[], { service }: Config): Generator<string> {
  const { by, share, overrides } = rule;
  if (share) yield* warningsAboutTiers([...share.weights.keys(), ...share.priority], tiers);
  if (share?.by.every((part) => by.some((own) => labelOf(own) === labelOf(part))))
    yield `each ${describeBy(share.by)} has a count of its own, so there is nothing to share. Add by: global.`;
  if (![rule, ...overrides].some(({ limits }) => limits.some(isAdaptive))) return;
  if (by.some(({ kind }) => kind === 'client' || kind === 'ip'))
    yield 'each caller gets an adaptive limit of its own, which does not protect the server. Add by: global.';
  if (service?.listen)
    yield 'the adaptive limit cannot see requests end behind /v1/auth or /v1/check, so it refuses nothing there. Use the gateway or middleware.';
}

function* warningsAboutRule({ overrides, ban, action }: Rule, tiers: readonly string[]): Generator<string> {
  const general: Override[] = [];
  for (const override of overrides) {
    const cover = general.find((earlier) => covers(earlier, override));
    if (cover) {
      yield `the override for ${describeOverride(override)} is never used, since the one for ${describeOverride(cover)} comes first. Move it up.`;
    }
    if (override.client || general.length === MAX_COMPARED) continue;
    general.push(override);
    yield* warningsAboutTiers(override.tier ?? [], tiers);
  }
  if (ban && action === 'flag') yield 'a flag rule never refuses, so its ban only flags for longer.';
}

function* warningsAboutClients(config: Config, proxies: TrustedProxies): Generator<string> {
  const { clients, rules } = config;
  for (const key of ['idHeader', 'tierHeader', 'regionHeader'] as const) {
    if (clients[key] && proxies.isEmpty)
      yield `clients.${key} is believed only from a trusted proxy. List yours in trustedProxies.`;
  }
  if (clients.jwt?.secret && clients.jwt.secret.length < MIN_SECRET_LENGTH)
    yield `clients.jwt.secret is short enough to be guessed from a token. Use ${MIN_SECRET_LENGTH} characters or more.`;
  if (clients.unknown === 'reject' && !upstreamGuard(config) && !rules.some((rule) => needsKnownCaller(rule, config)))
    yield 'clients.unknown: reject holds only where a rule counts by client and can refuse. Add such a rule.';
  const parts = config.gateway && !clients.lookup ? rules.flatMap(({ by }) => by) : [];
  for (const name of new Set(parts.flatMap((part) => (part.kind === 'attr' ? part.name : [])))) {
    if (!clients.keys.attrNames.has(name) && !Object.hasOwn(clients.jwt?.claims.attrs ?? {}, name))
      yield `Nothing gives the gateway attr:${name}, so rules by it count by address. Add clients.lookup, or name it in the attrs of your keys or of clients.jwt.claims.`;
  }
}

/** What is valid, and probably not what was meant. */
export function* warningsAbout(config: Config): Generator<string> {
  for (const { line, problem, remedy } of config.warnings) yield `On line ${line}, ${problem}. ${remedy}`;
  yield* warningsAboutSettings(config, config.clients.lookup !== undefined);
}

/** The warnings that belong to no one line. A lookup may give any tier, so with one no tier is taken for a misspelling. */
export function* warningsAboutSettings(config: Config, hasLookup: boolean): Generator<string> {
  const { clients, trustedProxies, rules } = config;
  const proxies = new TrustedProxies(trustedProxies);
  if (proxies.isEveryone) yield TRUSTS_EVERYONE;
  yield* warningsAboutClients(config, proxies);
  const metered = rules.filter(({ metering }) => metering).map(({ name }) => name);
  if (config.service?.listen && metered.length > 0)
    yield `/v1/auth never sees a response and cannot settle, so there these rules charge only what they reserve: ${metered.join(', ')}. Use the gateway, or /v1/check with /v1/settle.`;
  const knowsAllTiers = !hasLookup && !clients.jwt && clients.keys.tiers.size <= MAX_COMPARED;
  const tiers = knowsAllTiers ? [...clients.keys.tiers] : [];
  let count = 0;
  for (const rule of rules) {
    for (const warning of [...warningsAboutRule(rule, tiers), ...warningsAboutOverload(rule, tiers, config)]) {
      if (count++ === MAX_WARNINGS) return;
      yield `In rule ${rule.name}, ${warning}`;
    }
  }
}
