import { isAdaptive } from '../algorithms/adaptive/index.js';
import { descriptionOf, limitFrom } from '../algorithms/descriptions.js';
import type { MaybePromise } from '../common/promises.js';
import { Engine } from '../engine/engine.js';
import type { IdentitySources } from '../identity/clients.js';
import { type Caller, Clients, isKnown } from '../identity/clients.js';
import type { Identity, Listing } from '../identity/identity.js';
import type { Policy } from '../model/policy.js';
import type { Ticket } from '../model/ticket.js';
import { addressGrouper, parseAddress } from '../request/address.js';
import type { RequestBody, RequestFacts } from '../request/facts.js';
import { Matcher } from '../request/matcher.js';
import { Problem } from '../request/problem.js';
import { isTooAmbiguous } from '../request/target.js';
import type { Store } from '../stores/store.js';
import { countCalls, TOO_MANY_VALUES } from './batches.js';
import { bodyFor } from './bodies.js';
import { needsKnownCaller, needsWholeOwner, upstreamGuard } from './callers.js';
import { CompiledRule, MAX_KEYS } from './compiled-rule.js';
import { Demand, type RuleCharge } from './demand.js';
import { canRefuse } from './enforce.js';
import { withEstimates } from './estimates.js';
import { clientKey, holdsAddress } from './keys.js';
import type { Rule } from './rule.js';
import { isFree, isUncounted } from './rule.js';
import type { RuleSettings } from './settings.js';
import type { AdmissionHook, CostHook, NamedCall, OutcomeHook, ThresholdListener, WorkResult } from './types.js';

export interface RuleSetOptions {
  readonly onOutcome?: OutcomeHook | undefined;
  readonly onAdmission?: AdmissionHook | undefined;
  readonly onCost?: CostHook | undefined;
  /** Without it, no webhook is sent. */
  readonly notifier?: ThresholdListener | undefined;
  /** Without them, only the file's keys are known, and a caller is identified at once. */
  readonly sources?: IdentitySources | undefined;
}

const UNKNOWN = new Problem(401, 'Send a valid API key or token.');
const UNCHECKED = new Problem(503, 'The API key or token cannot be checked at the moment.');

const AMBIGUOUS = new Problem(
  429,
  'The path can be read in too many ways. Send it without dot segments, backslashes and encoded slashes.',
  { reason: 'blocked' },
);

const namesOptions = ({ match }: CompiledRule): boolean => match.method?.includes('OPTIONS') ?? false;

/** The rules of one file, on a store. A reload is a new rule set on the same store, which keeps the counts. */
export class RuleSet {
  readonly config: RuleSettings;
  readonly store: Store;
  readonly engine: Engine;
  readonly clients: Clients;
  readonly onOutcome: OutcomeHook | undefined;
  readonly onAdmission: AdmissionHook | undefined;
  readonly onCost: CostHook | undefined;
  /** By name, in the file's order. */
  readonly compiled: ReadonlyMap<string, CompiledRule>;
  readonly #matcher: Matcher<CompiledRule>;
  readonly #isClosedToStrangers: ReturnType<typeof upstreamGuard>;
  readonly #listsAddresses: boolean;
  /** Whether a path that is misread could escape a refusal. */
  readonly #guardsPaths: boolean;
  readonly #hasConditions: boolean;
  readonly #readsBodies: boolean;

  constructor(config: RuleSettings, store: Store, options: RuleSetOptions = {}) {
    this.config = config;
    this.store = store;
    this.engine = Engine.of(store);
    this.clients = new Clients(config, needsWholeOwner(config), options.sources);
    this.onOutcome = options.onOutcome;
    this.onAdmission = options.onAdmission;
    this.onCost = options.onCost;
    for (const rule of config.rules) {
      for (const { limits } of [rule, ...rule.overrides])
        for (const limit of limits) this.engine.store.checkLimit(limit);
    }
    const context = {
      config,
      clock: this.engine.store.clock,
      clients: this.clients,
      groupOf: addressGrouper(config.ipv6Prefix),
      notifier: options.notifier,
    };
    const compiled = config.rules.map((rule) => new CompiledRule(rule, context));
    this.compiled = new Map(compiled.map((each) => [each.rule.name, each]));
    this.#matcher = new Matcher(compiled);
    this.#isClosedToStrangers = upstreamGuard(config);
    this.#guardsPaths = compiled.some((each) => each.match.path && canRefuse(each));
    this.#hasConditions = config.rules.some(({ match, except }) => match.header ?? match.query ?? except);
    this.#readsBodies = compiled.some(({ maxBodyBytes }) => maxBodyBytes > 0);
    this.#listsAddresses = [...config.exempt, ...config.blocked].some((entry) => typeof entry !== 'string');
  }

  get rules(): readonly Rule[] {
    return this.config.rules;
  }

  rule(name: string): Rule | undefined {
    return this.compiled.get(name)?.rule;
  }

  /** The rules that the request meets, whoever sent it. */
  matching(facts: RequestFacts): CompiledRule[] {
    const found = this.#matcher.all(facts.method, facts.target, facts.host);
    const matched = this.#hasConditions ? found.filter((compiled) => compiled.appliesTo(facts)) : found;
    return facts.isPreflight ? matched.filter(namesOptions) : matched;
  }

  /** `identity` is what the application knows about the caller. */
  demandFor(facts: RequestFacts, identity?: Identity): MaybePromise<Demand> {
    // An address that is blocked must not cause lookups.
    const listing = this.clients.listingOf(facts.address, undefined);
    const matched = listing ? [] : this.matching(facts);
    const needsCaller = matched.length > 0 || this.clients.blocksIds || this.#isClosedToStrangers?.(facts);
    if (listing === 'blocked' || (!needsCaller && !this.#isAmbiguous(facts))) return new Demand([], undefined, listing);
    const caller = this.clients.identify(facts, identity);
    if (caller instanceof Promise) return caller.then((known) => this.#demandOf(matched, facts, known, listing));
    return this.#demandOf(matched, facts, caller, listing);
  }

  /** A caller whose override is unlimited is exempt from that rule. */
  chargeFor(rule: Rule, call: NamedCall, { heedsLists = true } = {}): RuleCharge | Listing {
    const { key, cost } = call;
    const compiled = this.compiled.get(rule.name)!;
    // A value that a client chose, such as its user name, may look like an entry of the lists.
    const address = compiled.countsCallers ? parseAddress(key) : undefined;
    const known = compiled.countsCallers && address === undefined ? this.clients.named(key) : {};
    const caller = this.clients.withPlan(known, call);
    const listing = heedsLists ? this.clients.listingOf(address, caller.id) : undefined;
    const plain = listing ?? compiled.chargeOn(compiled.keyForValue(key, caller.id), caller, cost) ?? 'exempt';
    if (typeof plain === 'string') return plain;
    const charge = rule.notify ? { isReservation: call.wantsReceipt === true, ...plain } : plain;
    if (!rule.share) return charge;
    // The key is all that tells one caller from another here.
    const share = address === undefined ? clientKey(caller.id ?? key) : compiled.keyForAddress(address);
    return { ...charge, sharing: compiled.sharingAs(share, caller) };
  }

  /** The ticket, with all that another instance needs to settle it. */
  portable(ticket: Ticket, policy: Policy): Ticket {
    if (!this.compiled.get(ticket.scope)!.plans.isOwn(policy)) return ticket;
    return { ...ticket, ownLimits: policy.limits.filter((limit) => !isAdaptive(limit)).map(descriptionOf) };
  }

  /** Frees a ticket's slots, and charges or gives back the difference. False if the store failed. */
  async settle(ticket: Ticket, { cost, status }: WorkResult): Promise<boolean> {
    const compiled = this.compiled.get(ticket.scope);
    if (!compiled) return true;
    const { rule, policy } = compiled;
    const own = ticket.ownLimits?.map(limitFrom) ?? [];
    const inForce = policy.with({ limits: [...own, ...compiled.plans.allLimits] });
    const actual = (cost === undefined ? isFree : isUncounted)(rule, status) ? 0 : cost;
    if (rule.metering) this.onCost?.(rule, actual ?? ticket.cost);
    return this.engine.settleTicket(ticket, inForce, { cost: actual, freesSlots: true });
  }

  /** Whether the client's address made any difference to a request with these charges. */
  usesAddress(charges: readonly RuleCharge[]): boolean {
    return this.#listsAddresses || charges.some(({ key }) => holdsAddress(key));
  }

  #isAmbiguous(facts: RequestFacts): boolean {
    return this.#guardsPaths && isTooAmbiguous(facts.target);
  }

  #verdictOn(matched: readonly CompiledRule[], facts: RequestFacts, caller: Caller): Problem | undefined {
    if (this.#isAmbiguous(facts)) return AMBIGUOUS;
    if (isKnown(caller) || facts.isPreflight) return undefined;
    const isRejected =
      this.config.clients.unknown === 'reject' && matched.some(({ rule }) => needsKnownCaller(rule, this.config));
    if (!isRejected && !this.#isClosedToStrangers?.(facts)) return undefined;
    return caller.isUnchecked ? UNCHECKED : UNKNOWN;
  }

  #demandOf(
    matched: readonly CompiledRule[],
    facts: RequestFacts,
    caller: Caller,
    byAddress: Listing | undefined,
  ): MaybePromise<Demand> {
    const verdict =
      this.clients.listingOf(undefined, caller.id) ?? byAddress ?? this.#verdictOn(matched, facts, caller);
    if (verdict) return new Demand([], caller, verdict);
    if (!this.#readsBodies) return this.#charge(matched, facts, caller, undefined);
    const readers = facts.readBody && matched.filter((each) => each.maxBodyBytes > 0 && each.planFor(caller).policy);
    if (!readers?.length) return this.#charge(matched, facts, caller, facts.body);
    return bodyFor(readers, facts, caller).then((body) => {
      if (!(body instanceof Problem)) return this.#charge(matched, facts, caller, body);
      // A rule that never refuses counts by address instead.
      return readers.some(canRefuse) ? new Demand([], caller, body) : this.#charge(matched, facts, caller, undefined);
    });
  }

  #charge(
    matched: readonly CompiledRule[],
    facts: RequestFacts,
    caller: Caller,
    body: RequestBody | undefined,
  ): Demand {
    const charges: RuleCharge[] = [];
    for (const compiled of matched) {
      const calls = compiled.readsCalls ? countCalls(compiled, facts, caller, body) : undefined;
      const keys = calls ? [...calls.byKey.keys()] : compiled.keysFor(facts, caller, body);
      const problem = keys.length > MAX_KEYS ? TOO_MANY_VALUES : calls?.problem;
      if (problem && canRefuse(compiled) && compiled.planFor(caller).policy) return new Demand([], caller, problem);
      const sharing = compiled.sharingOf(facts, caller, body);
      for (const key of keys) {
        const charge = compiled.chargeOn(key, caller, compiled.rule.cost * (calls?.byKey.get(key) ?? 1));
        if (charge) charges.push(sharing ? { ...charge, sharing } : charge);
      }
    }
    const demand = new Demand(charges, caller, undefined, body);
    return this.#readsBodies ? withEstimates(demand, facts, this.engine) : demand;
  }
}
