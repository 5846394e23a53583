import { concurrency } from '../algorithms/concurrency.js';
import type { Meter } from '../algorithms/limit.js';
import { ManualScheduler } from '../common/scheduler.js';
import type { Config } from '../config/config.js';
import type { Reservation } from '../engine/reservation.js';
import { Problem } from '../request/problem.js';
import { Demand, type RuleCharge } from '../rules/demand.js';
import { canRefuse, enforce, staysOpen } from '../rules/enforce.js';
import type { Rule } from '../rules/rule.js';
import { RuleSet } from '../rules/rule-set.js';
import { isDelayed } from '../rules/stages.js';
import type { Admission, OutcomeHook, ThresholdListener } from '../rules/types.js';
import { refundUnsent } from '../rules/unsent.js';
import { MemoryBackend } from '../stores/memory/index.js';
import type { IndexMaker } from '../stores/memory/key-index.js';
import { Callers, type CallerTally } from './callers.js';
import { costIn, reservingFinalCosts, type Sequel } from './costs.js';
import type { LoggedRequest } from './logs/requests.js';
import { Precedents } from './precedents.js';
import { RuleTally, type TallyContext } from './tally.js';
import { Timeline } from './timeline.js';

/** The most clients that have figures of their own, over all rules. */
export const MAX_CLIENTS = 2_000_000;

export interface SimulationOptions {
  readonly compare: boolean;
  readonly maxClients: number;
  readonly top: number;
}

const MALFORMED = new Problem(400, 'The body could not be counted.');

/** A model call may look at what is left before it is decided. */
const takesTime = (charge: RuleCharge): boolean => isDelayed(charge) || charge.estimate !== undefined;
const isPersonal = ({ key }: RuleCharge): boolean => key !== 'global';
/** The queues work through promises, and must come to rest before the clock moves. */
const promisesSettled = (): Promise<void> => new Promise((resolve) => queueMicrotask(() => process.nextTick(resolve)));

/** Puts requests through the rules, on a memory store whose clock is the log's. Nothing waits in real time. */
export class Simulation {
  blocked = 0;
  unknown = 0;
  invalid = 0;
  /** All requests, and those that were refused. */
  readonly timeline = new Timeline();
  /** Its refusals include those that a shadow or flag rule let pass. */
  readonly overLimit = new Timeline();
  readonly callers: Callers;
  readonly tallies: ReadonlyMap<string, RuleTally>;

  readonly #scheduler = new ManualScheduler();
  readonly #context: TallyContext;
  readonly #rules: RuleSet;
  /** For a line that has no field for the client, and so cannot show that the caller was unknown. */
  readonly #rulesForAnyone: RuleSet;
  readonly #precedents = new Precedents();
  /** The requests and shadow charges that still have work to do through promises. */
  #waiting = 0;
  /** Whether any rule had no room for the latest request. */
  #wasOver = false;

  constructor(config: Config, { compare, maxClients, top }: SimulationOptions) {
    const newStore = (newIndex?: IndexMaker): MemoryBackend =>
      new MemoryBackend({ clock: () => this.#scheduler.now, maxKeys: MAX_CLIENTS }, this.#scheduler, newIndex);
    const store = newStore((scope) => this.tallies.get(scope)!.clients);
    const rules = config.rules.map(withLastingSlots);
    this.#context = {
      scheduler: this.#scheduler,
      room: maxClients,
      top,
      comparisonStore: compare ? newStore() : undefined,
    };
    const notifier: ThresholdListener = {
      crossed: (event, { name }) => this.tallies.get(name)!.quotas.addCrossing(event),
    };
    this.#rules = new RuleSet({ ...config, rules }, store, { onOutcome: this.#onOutcome, notifier });
    this.#rulesForAnyone = new RuleSet({ ...config, rules, clients: { ...config.clients, unknown: 'allow' } }, store, {
      notifier,
    });
    this.callers = new Callers(config.ipv6Prefix, maxClients);
    this.tallies = new Map(rules.map((rule) => [rule.name, new RuleTally(rule, this.#context)]));
  }

  get now(): number {
    return this.#scheduler.now;
  }

  get hasUntrackedClients(): boolean {
    return this.#context.room < 0 || this.callers.isIncomplete;
  }

  /** If it gives a promise, the next request must wait for it. */
  play(request: LoggedRequest): Promise<void> | undefined {
    if (this.#waiting > 0 && this.#scheduler.hasTimerBy(request.time)) {
      return this.#runTimersUntil(request.time).then(() => this.play(request));
    }
    this.#scheduler.advanceTo(request.time);
    this.timeline.add(this.now, 1, 0);
    // Only a lookup of API keys would make this a promise, and there is none.
    const met = (request.identity ? this.#rules : this.#rulesForAnyone).demandFor(request, request.identity) as Demand;
    // The rules find out who is calling only if they have something to charge.
    const { id } = met.caller ?? (this.#rules.clients.identify(request, request.identity) as { id?: string });
    const caller = this.callers.add(id, request.address);
    const isOpen = met.charges.some(staysOpen);
    const sequel = isOpen ? this.#sequelOf(request, met.charges) : request;
    const demand = isOpen || request.fate === 'malformed' ? this.#asLogged(met, request, sequel) : met;
    const { charges, verdict } = demand;
    if (verdict === 'blocked') this.blocked++;
    else if (typeof verdict === 'object') this[verdict.status === 401 ? 'unknown' : 'invalid']++;
    for (const charge of charges) {
      // The charge is this request's own, and a copy would give the engine a second shape of object to compile for.
      (charge as { key: string }).key = this.#tallyOf(charge).addRequest(charge, caller, sequel);
    }
    if (charges.some(takesTime)) {
      void this.#playInTime(request, caller, demand, sequel);
      return promisesSettled();
    }
    this.#wasOver = false;
    const admission = enforce(this.#rules, demand) as Admission;
    const { allowed, reservation } = admission;
    if (allowed && request.fate === 'unsent') this.#refundInTime(request, charges, admission);
    if (!allowed) this.timeline.add(this.now, 0, 1);
    if (!allowed || this.#wasOver) this.#markOver(request, caller, charges);
    if (reservation) this.#endInTime(reservation, sequel);
    return undefined;
  }

  /** Lets the requests that are still held or in flight end. */
  async drain(): Promise<void> {
    await this.#runTimersUntil(Infinity);
    // The last settlements have yet to report their thresholds.
    await promisesSettled();
  }

  async #runTimersUntil(time: number): Promise<void> {
    while (this.#scheduler.hasTimerBy(time)) {
      this.#scheduler.runNext();
      if (this.#waiting > 0) await promisesSettled();
    }
  }

  readonly #onOutcome: OutcomeHook = (charge, outcome, decision) => {
    if (outcome === 'allowed') this.#tallyOf(charge).quotas.addAdmission(charge, decision);
    if (outcome === 'allowed' || outcome === 'spared') return;
    this.#wasOver = true;
    const tally = this.#tallyOf(charge);
    tally.addRefusal(charge, this.now, decision.reason === 'blocked' && tally.rule.ban !== undefined);
  };

  #tallyOf({ rule }: RuleCharge): RuleTally {
    return this.tallies.get(rule.name)!;
  }

  #sequelOf(request: LoggedRequest, charges: readonly RuleCharge[]): Sequel {
    const open = charges.filter(staysOpen);
    const [kind, { key }] = [`${open[0]!.rule.name} ${request.cost?.model}`, open.find(isPersonal) ?? open[0]!];
    if (request.fate === undefined) this.#precedents.add(kind, key, request);
    if (request.fate === undefined || request.fate === 'malformed' || request.fate === 'unsent') return request;
    for (const charge of open) this.#tallyOf(charge).estimated++;
    return this.#precedents.sequelFor(kind, key, request.cost);
  }

  /** What the rules would have asked, had they seen the body. */
  #asLogged(demand: Demand, { fate, call }: LoggedRequest, sequel: Sequel): Demand {
    const readsBody = (charge: RuleCharge): boolean => this.#rules.compiled.get(charge.rule.name)!.maxBodyBytes > 0;
    if (fate === 'malformed' && demand.charges.filter(canRefuse).some(readsBody))
      return new Demand([], undefined, MALFORMED);
    return call ? demand : new Demand(reservingFinalCosts(demand.charges, sequel), undefined, demand.verdict);
  }

  /** For a request that may be decided later, and its shadow rules later still. */
  async #playInTime(
    request: LoggedRequest,
    caller: CallerTally | undefined,
    demand: Demand,
    sequel: Sequel,
  ): Promise<void> {
    const { charges } = demand;
    const arrival = this.now;
    let isOver = false;
    const onOutcome: OutcomeHook = (charge, outcome, decision) => {
      this.#onOutcome(charge, outcome, decision);
      if (charge.rule.shadow) this.#waiting--;
      if (outcome === 'allowed' && isDelayed(charge) && this.now > arrival) this.#tallyOf(charge).delayed++;
      if (outcome === 'allowed' || outcome === 'spared') return;
      this.#markOver(request, caller, [charge], isOver);
      isOver = true;
    };
    this.#waiting += 1 + charges.filter(({ rule }) => rule.shadow).length;
    const origin = { signal: () => this.#departureOf(request) };
    const admission = await enforce({ engine: this.#rules.engine, onOutcome }, demand, origin);
    const { allowed, abandoned, reservation } = admission;
    if (allowed && request.fate === 'unsent') this.#refundInTime(request, charges, admission);
    if (!allowed && !abandoned) this.timeline.add(this.now, 0, 1);
    if (reservation) await new Promise((ended) => this.#endInTime(reservation, sequel, ended));
    this.#waiting--;
  }

  #departureOf({ fate, durationMs }: LoggedRequest): AbortSignal | undefined {
    if (fate !== 'gave-up') return undefined;
    const departure = new AbortController();
    this.#scheduler.after(durationMs!, () => departure.abort());
    return departure.signal;
  }

  #refundInTime({ durationMs }: LoggedRequest, charges: readonly RuleCharge[], admission: Admission): void {
    const refund = (): void => void refundUnsent(this.#rules.engine, charges, admission);
    if (durationMs) this.#scheduler.after(Math.ceil(durationMs), refund);
    else refund();
  }

  #endInTime(reservation: Reservation<RuleCharge>, sequel: Sequel, onEnd?: (ending: Promise<void>) => void): void {
    const end = (): void => {
      // A rule with several keys has one cost.
      const costs = new Map<string, number | undefined>();
      for (const charge of reservation.charges) {
        const { name, metering } = charge.rule;
        if (metering && !costs.has(name)) costs.set(name, costIn(charge, sequel) ?? charge.cost);
      }
      if (costs.size > 0) void reservation.settle(({ rule }) => costs.get(rule.name));
      const ending = reservation.end(sequel.status);
      onEnd?.(ending);
    };
    if (sequel.durationMs) this.#scheduler.after(Math.ceil(sequel.durationMs), end);
    else end();
  }

  #markOver(
    request: LoggedRequest,
    caller: CallerTally | undefined,
    charges: readonly RuleCharge[],
    isCounted = false,
  ): void {
    if (!isCounted) this.overLimit.add(this.now, 0, 1);
    this.callers.markAffected(caller);
    for (const charge of charges) {
      if (!charge.key.includes('#')) continue;
      const { clients, config } = this.#rules;
      const { id } = clients.identify(request, request.identity) as { id?: string };
      this.#tallyOf(charge).name(charge, { request, id, apiKeyHeader: config.clients.apiKeyHeader });
    }
  }
}

/** A live request renews its concurrency slot by real time, which hardly passes in a replay. */
function withLastingSlots(rule: Rule): Rule {
  const lasting = (limits: readonly Meter[]): Meter[] =>
    limits.map((limit) =>
      limit.algorithm === 'concurrency'
        ? (concurrency({ name: limit.name, limit: limit.quota, ttl: '1d' }) as Meter)
        : limit,
    );
  const overrides = rule.overrides.map((override) => ({ ...override, limits: lasting(override.limits) }));
  return { ...rule, limits: lasting(rule.limits), overrides };
}
