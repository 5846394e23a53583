import type { Meter } from '../algorithms/limit.js';
import { formatAmount } from '../common/amounts.js';
import type { ManualScheduler } from '../common/scheduler.js';
import { counted } from '../common/text.js';
import type { RuleCharge } from '../rules/demand.js';
import { type Rule, unitOf } from '../rules/rule.js';
import type { MemoryBackend } from '../stores/memory/index.js';
import { type CallerTally, detached } from './callers.js';
import { ClientIndex, type ClientTally, LimitTally } from './client-index.js';
import { Comparison } from './comparison.js';
import { foreseenCostIn, type Sequel } from './costs.js';
import { type Naming, readableKey } from './names.js';
import { covering, type Peak } from './peak.js';
import { QuotaTally } from './quota-tally.js';
import type { ClientReport, LimitReport, MissingField, RuleReport } from './report.js';
import { Timeline } from './timeline.js';

/** The log of a whole day begins a little after midnight, and ends a little before. */
const NEARLY_ALL = 0.9;

/** The most rules whose figures hang from a caller. */
const MAX_LISTED = 4;

export const isoTime = (time: number): string => new Date(time).toISOString();
export const sum = (counts: readonly number[]): number => counts.reduce((a, b) => a + b);

/** What the tallies of one replay have in common. */
export interface TallyContext {
  readonly scheduler: ManualScheduler;
  /** How many more clients may have figures of their own. Below 0, some went without. */
  room: number;
  /** How many of the clients that a rule refused are listed. */
  readonly top: number;
  /** Where the algorithms under comparison count, if they are compared. */
  readonly comparisonStore: MemoryBackend | undefined;
}

/** The figures of one rule. */
export class RuleTally {
  readonly rule: Rule;
  readonly quotas: QuotaTally;
  readonly clients = new ClientIndex();
  delayed = 0;
  estimated = 0;
  #banned = 0;
  /** The requests whose cost the log does not give. */
  #unpriced = 0;
  /** Undefined if it counts by several things. */
  readonly #countsBy: string | undefined;
  /** Whether a request's answer can change its cost. */
  readonly #isSettled: boolean;
  readonly #context: TallyContext;
  readonly #timeline = new Timeline();
  readonly #limits = new Map<Meter, { peaks: Peak[]; comparison: Comparison | undefined }>();

  constructor(rule: Rule, context: TallyContext) {
    this.rule = rule;
    this.quotas = new QuotaTally(rule);
    this.#context = context;
    this.#countsBy = rule.by.length === 1 ? rule.by[0]!.kind : undefined;
    this.#isSettled = rule.metering !== undefined || rule.countStatuses !== undefined;
  }

  /**
   * A request arrived, whatever becomes of it. Returns the one copy of its key that is kept, since a string is
   * compared with itself several times faster than with an equal one.
   */
  addRequest(charge: RuleCharge, caller: CallerTally | undefined, sequel: Sequel): string {
    const { scheduler } = this.#context;
    this.#timeline.add(scheduler.now, 1, 0);
    const isCallersKey = this.#countsBy === 'client' || (this.#countsBy === 'ip' && caller?.isAnonymous);
    const client = caller && isCallersKey ? this.#clientOf(caller, charge.key) : this.#clientAt(charge.key);
    if (!client) return charge.key;
    this.clients.current = client;
    client.matched++;
    const { cost: reserved, policy, estimate } = charge;
    const cost = this.#isSettled ? this.#finalCostOf(charge, sequel) : reserved;
    // A guess takes only the room that is left, so the call needs no more than it has stated.
    const needed = estimate?.stated ?? reserved;
    for (const meter of policy.limits) {
      if (meter.isHeld) continue;
      const tally = this.#limitTallyOf(client, meter);
      if (cost === reserved || !sequel.durationMs) tally.add(scheduler.now, cost, needed);
      else this.#reserve(tally.reserve(scheduler.now, reserved, needed), cost, sequel.durationMs);
      tally.comparison?.add(tally.trials!, client.key, cost || needed, cost > 0);
    }
    return client.key;
  }

  addRefusal({ key }: RuleCharge, time: number, isBanned: boolean): void {
    if (isBanned) this.#banned++;
    this.#timeline.add(time, 0, 1);
    const client = this.clients.find(key);
    if (!client) return;
    client.refusals ??= { count: 0, first: time, last: time, name: undefined };
    client.refusals.count++;
    client.refusals.last = time;
  }

  /** Call it after a refusal, while the request is at hand. */
  name({ key }: RuleCharge, naming: Naming): void {
    const refusals = this.clients.find(key)?.refusals;
    if (refusals) refusals.name ??= readableKey(key, this.rule.by, naming);
  }

  report(from: number, to: number, missing: readonly MissingField[], currency: string | undefined): RuleReport {
    const { name, action, shadow } = this.rule;
    const clients = [...this.clients.byKey.values()];
    const refusedClients = clients.filter(({ refusals }) => refusals);
    refusedClients.sort((a, b) => b.refusals!.count - a.refusals!.count);
    const timeline = this.#timeline.series(from, to);
    return {
      name,
      action,
      shadow,
      matched: sum(timeline.matched),
      refused: sum(timeline.refused),
      banned: this.#banned,
      delayed: this.delayed,
      estimated: this.estimated,
      ...this.quotas.report(),
      clients: clients.length,
      clientsRefused: refusedClients.length,
      missing: [...missing, ...this.#missingCosts()],
      hardestHit: refusedClients.slice(0, this.#context.top).map(clientReport),
      limits: [...this.#limits].map(([meter, { peaks, comparison }]) => ({
        ...limitReport(meter, peaks, comparison, to - from),
        currency: meter.unit === 'money' ? currency : undefined,
      })),
      timeline,
    };
  }

  #missingCosts(): MissingField[] {
    if (this.#unpriced === 0) return [];
    const each = formatAmount(this.rule.cost, unitOf(this.rule));
    return [{ field: 'costs', effect: `${counted(this.#unpriced, 'request')} kept a reservation of ${each}` }];
  }

  #finalCostOf(charge: RuleCharge, sequel: Sequel): number {
    const cost = foreseenCostIn(charge, sequel);
    if (cost === undefined) this.#unpriced++;
    return cost ?? charge.cost;
  }

  #reserve(settle: (now: number, cost: number) => void, cost: number, durationMs: number): void {
    const { scheduler } = this.#context;
    scheduler.after(Math.ceil(durationMs), () => settle(scheduler.now, cost));
  }

  #clientOf(caller: CallerTally, key: string): ClientTally | undefined {
    let listed = 0;
    for (let each = caller.clients; each; each = each.next, listed++) if (each.index === this.clients) return each;
    const client = this.#clientAt(key);
    if (client && listed < MAX_LISTED) [client.next, caller.clients] = [caller.clients, client];
    return client;
  }

  #clientAt(key: string): ClientTally | undefined {
    // Reading a character joins up a key that was built from parts, which costs a map more to do.
    key.charCodeAt(0);
    return this.clients.find(key) ?? this.#addClient(key);
  }

  #addClient(key: string): ClientTally | undefined {
    if (--this.#context.room < 0) return undefined;
    const client = {
      key: detached(key),
      index: this.clients,
      next: undefined,
      slot: undefined,
      matched: 0,
      limits: undefined,
      refusals: undefined,
    };
    this.clients.byKey.set(client.key, client);
    return client;
  }

  #limitTallyOf(client: ClientTally, meter: Meter): LimitTally {
    for (let tally = client.limits; tally; tally = tally.next) if (tally.meter === meter) return tally;
    if (!this.#limits.has(meter)) this.#limits.set(meter, { peaks: [], comparison: this.#newComparison(meter) });
    const { peaks, comparison } = this.#limits.get(meter)!;
    client.limits = new LimitTally(meter, comparison, client.limits);
    peaks.push(client.limits);
    return client.limits;
  }

  #newComparison(meter: Meter): Comparison | undefined {
    const store = this.#context.comparisonStore;
    if (!store || !Comparison.suits(meter)) return undefined;
    return new Comparison(meter, store, `${this.#limits.size} ${this.rule.name}`);
  }
}

function clientReport({ key, matched, refusals }: ClientTally): ClientReport {
  const { count, first, last, name = key } = refusals!;
  return {
    client: name,
    ...(name !== key && { key }),
    matched,
    refused: count,
    firstRefused: isoTime(first),
    lastRefused: isoTime(last),
  };
}

function limitReport(
  meter: Meter,
  peaks: readonly Peak[],
  comparison: Comparison | undefined,
  logMs: number,
): LimitReport {
  const sorted = Float64Array.from(peaks, ({ units }) => units).sort();
  return {
    name: meter.name,
    description: meter.describe(),
    quota: meter.quota,
    unit: meter.unit === 'requests' ? undefined : meter.unit,
    windowMs: meter.windowMs,
    outlastsLog: logMs < NEARLY_ALL * meter.windowMs,
    clients: sorted.length,
    smallest: { p99: covering(sorted, 990), p999: covering(sorted, 999), all: covering(sorted, 1000) },
    comparison: comparison?.scores,
  };
}
