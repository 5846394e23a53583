import { concurrency } from '../algorithms/concurrency.js';
import type { Meter } from '../algorithms/limit.js';
import { ManualScheduler } from '../common/scheduler.js';
import type { Config } from '../config/config.js';
import type { Demand, RuleCharge } from '../rules/demand.js';
import { enforce } from '../rules/enforce.js';
import type { Rule } from '../rules/rule.js';
import { RuleSet } from '../rules/rule-set.js';
import type { Admission, OutcomeHook, ThresholdListener } from '../rules/types.js';
import { MemoryBackend } from '../stores/memory/index.js';
import type { IndexMaker } from '../stores/memory/key-index.js';
import { type CallerName, Callers } from './callers.js';
import { withLoggedCost } from './costs.js';
import type { LoggedRequest } from './logs/requests.js';
import { RuleTally, type TallyContext } from './tally.js';
import { Timeline } from './timeline.js';

/** The most clients that have figures of their own, over all rules. */
export const MAX_CLIENTS = 2_000_000;

export interface SimulationOptions {
  readonly compare: boolean;
  readonly maxClients: number;
  readonly top: number;
}

const waits = ({ rule }: RuleCharge): boolean => !rule.shadow && rule.action === 'delay';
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
  /** The requests that the engine holds. */
  #waiting = 0;
  /** Whether a shadow or flag rule had no room for the latest request. */
  #wasLetPass = false;

  constructor(config: Config, { compare, maxClients, top }: SimulationOptions) {
    const newStore = (newIndex?: IndexMaker): MemoryBackend =>
      new MemoryBackend({ clock: () => this.#scheduler.now, maxKeys: MAX_CLIENTS }, this.#scheduler, newIndex);
    const store = newStore((scope) => this.tallies.get(scope)!.clients);
    const rules = config.rules.map(withLastingSlots);
    this.#context = { room: maxClients, top, comparisonStore: compare ? newStore() : undefined };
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
    if (met.verdict === 'blocked') this.blocked++;
    else if (typeof met.verdict === 'object') this[met.verdict.status === 401 ? 'unknown' : 'invalid']++;
    const demand = request.cost ? { ...met, charges: withLoggedCost(met.charges, request.cost) } : met;
    const { charges } = demand;
    for (const charge of charges) {
      // The charge is this request's own, and a copy would give the engine a second shape of object to compile for.
      (charge as { key: string }).key = this.#tallyOf(charge).addRequest(charge, this.now, request.status);
    }
    this.#wasLetPass = false;
    if (charges.some(waits)) {
      void this.#delay(request, caller, charges);
      return promisesSettled();
    }
    this.#conclude(request, caller, charges, enforce(this.#rules, demand) as Admission, this.#wasLetPass);
    return undefined;
  }

  /** Lets the requests that are still held or in flight end. */
  drain(): Promise<void> {
    return this.#runTimersUntil(Infinity);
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
    if (outcome !== 'refused') this.#wasLetPass = true;
    const tally = this.#tallyOf(charge);
    tally.addRefusal(charge, this.now, decision.reason === 'blocked' && tally.rule.ban !== undefined);
  };

  #tallyOf({ rule }: RuleCharge): RuleTally {
    return this.tallies.get(rule.name)!;
  }

  #conclude(
    request: LoggedRequest,
    caller: CallerName,
    charges: readonly RuleCharge[],
    { allowed, reservation }: Admission,
    wasLetPass: boolean,
  ): void {
    if (!allowed) this.timeline.add(this.now, 0, 1);
    if (!allowed || wasLetPass) {
      this.overLimit.add(this.now, 0, 1);
      this.callers.markAffected(caller);
      for (const charge of charges) if (charge.key.includes('#')) this.#name(charge, request);
    }
    if (reservation && request.durationMs)
      this.#scheduler.after(Math.ceil(request.durationMs), () => reservation.end(request.status));
    else void reservation?.end(request.status);
  }

  #name(charge: RuleCharge, request: LoggedRequest): void {
    const { clients, config } = this.#rules;
    const { id } = clients.identify(request, request.identity) as { id?: string };
    this.#tallyOf(charge).name(charge, { request, id, apiKeyHeader: config.clients.apiKeyHeader });
  }

  async #delay(request: LoggedRequest, caller: CallerName, charges: readonly RuleCharge[]): Promise<void> {
    const arrival = this.now;
    this.#waiting++;
    const admitting = enforce(this.#rules, { charges }, { signal: () => undefined });
    const wasLetPass = this.#wasLetPass;
    const admission = await admitting;
    this.#waiting--;
    this.#conclude(request, caller, charges, admission, wasLetPass);
    if (admission.allowed && this.now > arrival)
      for (const charge of charges.filter(waits)) this.#tallyOf(charge).delayed++;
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
