import { type Limits, parseLimits } from '../algorithms/parse-limits.js';
import { ArgumentError, listOf, oneOf, optionalFunction, wholeNumber } from '../common/arguments.js';
import { BoundedMap } from '../common/bounded-map.js';
import { andThen, type MaybePromise } from '../common/promises.js';
import { parseDuration } from '../common/units.js';
import type { Warn } from '../common/warnings.js';
import { builtInOf, checkHasLimits } from '../limiter/limiter.js';
import { settlerFor } from '../limiter/settler.js';
import type { CallOptions, Limiter } from '../limiter/types.js';
import type { Charge } from '../model/charge.js';
import { Policy } from '../model/policy.js';
import { addressGrouper, DEFAULT_IPV6_PREFIX } from '../request/address.js';
import type { RequestFacts } from '../request/facts.js';
import { Demand, type RuleCharge } from '../rules/demand.js';
import type { Terms } from '../rules/rule.js';
import { DEFAULT_MAX_DELAYED, DEFAULT_MAX_WAIT_MS, MAX_DELAYED, MAX_WAIT_MS, parseStatus } from '../rules/settings.js';
import type { Charger } from '../rules/types.js';
import { type LimiterRuleOptions, optionalText } from './options.js';

const MAX_POLICIES = 1000;

/** Limits chosen per request come from a few plans. One policy for each keeps its headers worked out. */
const policiesByLimiter = new WeakMap<Limiter, BoundedMap<string, Policy>>();

/** A bare limiter, as a rule that matches every request. */
export class LimiterRule<Native> {
  readonly engine: Charger;
  readonly #options: LimiterRuleOptions<Native>;
  readonly #terms: Terms;
  readonly #groupOf: (address: string | undefined) => string;
  readonly #policy: Policy;

  constructor(options: LimiterRuleOptions<Native>, warn: Warn) {
    const { limiter, key, cost = 1, limits, ipv6Prefix = DEFAULT_IPV6_PREFIX } = options;
    if (typeof limiter?.consume !== 'function')
      throw new ArgumentError('limiter', limiter, 'Pass what createLimiter() returns, or an object with its methods.');
    optionalFunction('key', key);
    if (optionalFunction('share', options.share) && options.action !== 'delay')
      throw new ArgumentError('action', options.action, "Only requests that wait can share. Add action: 'delay'.");
    if (typeof cost !== 'function') wholeNumber('cost', cost, 0);
    this.engine = chargerFor(limiter, warn);
    this.#options = options;
    this.#terms = termsOf(options);
    this.#groupOf = addressGrouper(wholeNumber('ipv6Prefix', ipv6Prefix, 1, 128));
    this.#policy = policyOf(limiter, typeof limits === 'function' ? undefined : limits);
    if (typeof limits !== 'function') this.#ownPolicy();
  }

  demandFor(request: RequestFacts, _identity: unknown, native: Native): MaybePromise<Demand> {
    return andThen(this.#sharedChargesFor(request, native), toDemand);
  }

  #sharedChargesFor(request: RequestFacts, native: Native): MaybePromise<RuleCharge[]> {
    const { share } = this.#options;
    const pending = this.#chargesFor(request, native);
    if (!share) return pending;
    return andThen(pending, ([charge]) => {
      if (!charge) return [];
      const address = this.#groupOf(request.address);
      return andThen(share(native, address), (given) => {
        const { share: client, weight, priority } = typeof given === 'object' && given ? given : { share: given };
        return [{ ...charge, sharing: { share: textOf(client) || address, weight, priority } }];
      });
    });
  }

  #chargesFor(request: RequestFacts, native: Native): MaybePromise<RuleCharge[]> {
    const { limiter, key: keyOf, cost: costOf = 1, limits: limitsOf, countPreflight } = this.#options;
    if (costOf === 0 || (request.isPreflight && !countPreflight)) return [];
    const address = this.#groupOf(request.address);
    const rule = this.#terms;
    if (!keyOf && typeof costOf !== 'function' && typeof limitsOf !== 'function')
      return [{ policy: this.#policy, key: address, cost: costOf, rule }];
    return andThen(typeof costOf === 'function' ? costOf(native) : costOf, (cost) => {
      if (wholeNumber('cost', cost, 0, Number.MAX_SAFE_INTEGER) === 0) return [];
      return andThen(keyOf?.(native, address), (key) =>
        andThen(typeof limitsOf === 'function' ? limitsOf(native) : undefined, (limits) => [
          { policy: limits ? policyOf(limiter, limits) : this.#ownPolicy(), key: textOf(key) || address, cost, rule },
        ]),
      );
    });
  }

  #ownPolicy(): Policy {
    if (builtInOf(this.#options.limiter)) checkHasLimits(this.#policy);
    return this.#policy;
  }

  usesAddress(charges: readonly RuleCharge[], { address }: RequestFacts): boolean {
    const takesAddress = (this.#options.key?.length ?? 0) > 1;
    return charges.some(({ key }) => takesAddress || key === this.#groupOf(address));
  }
}

const toDemand = (charges: readonly RuleCharge[]): Demand => new Demand(charges);

function textOf(key: unknown): string {
  if (typeof key === 'string' || Number.isFinite(key) || key === undefined || key === null) return `${key ?? ''}`;
  throw new ArgumentError('key', key, 'Use a string.');
}

function termsOf<Native>(options: LimiterRuleOptions<Native>): Terms {
  const { action = 'reject', maxWait = DEFAULT_MAX_WAIT_MS, maxQueue = DEFAULT_MAX_DELAYED, countStatuses } = options;
  const builtIn = builtInOf(options.limiter);
  return {
    // A wrapped limiter tells its name only with a decision.
    name: builtIn ? (builtIn.name ?? builtIn.policy.limits[0]?.name ?? '') : '',
    action: oneOf('action', action, ['reject', 'delay', 'flag']),
    shadow: false,
    message: optionalText('message', options.message),
    countStatuses: countStatuses === undefined ? undefined : new Set(listOf(countStatuses).flatMap(parseStatus)),
    maxWaitMs: parseDuration('maxWait', maxWait, MAX_WAIT_MS),
    maxQueue: wholeNumber('maxQueue', maxQueue, 1, MAX_DELAYED),
  };
}

/** The same object for the same limiter and limits. For a limiter that hides its own limits, it lists none. */
function policyOf(limiter: Limiter, limits: Limits | undefined): Policy {
  const policy =
    (limits === undefined ? builtInOf(limiter)?.policy : builtInOf(limiter)?.chargeFor('', { limits }).policy) ??
    new Policy({ scope: '', limits: limits === undefined ? [] : parseLimits(limits) });
  const known = policiesByLimiter.get(limiter) ?? new BoundedMap<string, Policy>(MAX_POLICIES);
  policiesByLimiter.set(limiter, known);
  return known.getOrMake(policy.signature, () => policy);
}

/** Everything goes through the limiter's public methods, so that a wrapper or a test double sees every call. */
function chargerFor(limiter: Limiter, warn: Warn): Charger {
  const builtIn = builtInOf(limiter);
  const own = policyOf(limiter, undefined);
  const callOf = ({ policy, cost }: Charge): CallOptions =>
    policy.signature === own.signature ? { cost } : { cost, limits: policy.limits };
  return {
    consume(charges) {
      const charge = charges[0]!;
      // A promise would cost each request on the memory store a tick.
      const direct = builtIn?.consumeCharge(charge, limiter);
      if (direct) return direct;
      const call = callOf(charge);
      return Promise.resolve(limiter.consume(charge.key, call.limits ? call : call.cost));
    },
    wait: async ([charge], options) => limiter.wait(charge!.key, { ...callOf(charge!), ...options }),
    // The response has gone, so there is nobody to throw to.
    ...settlerFor(limiter, (error) => warn(`The limiter failed after a response had ended: ${error?.message}`)),
  };
}
