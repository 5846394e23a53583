import type { Meter } from '../algorithms/limit.js';
import type { Rule } from '../rules/rule.js';
import type { RuleCharge } from '../rules/types.js';
import type { MemoryBackend } from '../stores/memory/index.js';
import { type Caller, detached } from './callers.js';
import { ClientIndex } from './client-index.js';
import { Comparison, type Trial } from './comparison.js';
import { covering, Peak } from './peak.js';
import { QuotaTally } from './quota-tally.js';
import type { ClientReport, LimitReport, MissingField, RuleReport } from './report.js';
import { Timeline } from './timeline.js';

const HARDEST_HIT = 10;
/** Past this, walking a caller's list would cost more than the search that it saves. */
const MAX_LISTED = 4;

export const isoTime = (time: number): string => new Date(time).toISOString();

/** What the tallies of one replay share. */
export interface TallyContext {
  /** How many more clients may have figures of their own. Below 0, some went without. */
  room: number;
  /** Where the algorithms under comparison count, if they are compared. */
  readonly comparisonStore: MemoryBackend | undefined;
}

export interface Client {
  readonly key: string;
  readonly tally: RuleTally;
  slot: number | undefined;
  /** The same caller's figures under another rule. */
  next: Client | undefined;
  matched: number;
  /** One for each limit that it has met. A change of tier brings other limits. */
  usage: Usage | undefined;
}

/** Few clients are ever refused, so this is kept apart. */
interface Refusals {
  count: number;
  readonly first: number;
  last: number;
}

/** One client under one limit. It is one object, since reaching into memory is most of what a replay costs. */
class Usage extends Peak {
  readonly trials: Trial[] | undefined;

  constructor(
    meter: Meter,
    readonly comparison: Comparison | undefined,
    readonly next: Usage | undefined,
  ) {
    super(meter);
    this.trials = comparison?.newTrials();
  }
}

/** The figures of one rule. */
export class RuleTally {
  readonly rule: Rule;
  readonly quotas: QuotaTally;
  readonly clients = new ClientIndex<Client>();
  delayed = 0;
  #matched = 0;
  #refused = 0;
  #banned = 0;
  readonly #context: TallyContext;
  /** Undefined if it counts by several things. */
  readonly #countsBy: string | undefined;
  readonly #timeline = new Timeline();
  readonly #refusals = new Map<Client, Refusals>();
  readonly #limits = new Map<Meter, { peaks: Peak[]; comparison: Comparison | undefined }>();

  constructor(rule: Rule, context: TallyContext) {
    this.rule = rule;
    this.quotas = new QuotaTally(rule);
    this.#context = context;
    this.#countsBy = rule.by.length === 1 ? rule.by[0]!.kind : undefined;
  }

  /**
   * A request arrived, whatever becomes of it. Returns the one copy of its key that is kept, since a string is
   * compared with itself several times faster than with an equal one.
   */
  addRequest(charge: RuleCharge, time: number, status: number | undefined, caller: Caller | undefined): string {
    this.#matched++;
    this.#timeline.add(time, 1, 0);
    const isCallersKey = this.#countsBy === 'client' || (this.#countsBy === 'ip' && caller?.isAnonymous);
    const client = caller && isCallersKey ? this.#clientOf(caller, charge.key) : this.#clientAt(charge.key);
    if (!client) return charge.key;
    this.clients.current = client;
    const { key } = client;
    const { cost, policy } = charge;
    client.matched++;
    const isCharged = status === undefined || (this.rule.countStatuses?.has(status) ?? true);
    for (const meter of policy.limits) {
      if (meter.isHeld) continue;
      const usage = this.#usageOf(client, meter);
      usage.add(time, cost, isCharged);
      usage.comparison?.add(usage.trials!, key, cost, isCharged);
    }
    return key;
  }

  addRefusal({ key }: RuleCharge, time: number, isBanned: boolean): void {
    this.#refused++;
    if (isBanned) this.#banned++;
    this.#timeline.add(time, 0, 1);
    const client = this.clients.find(key);
    if (!client) return;
    const refusals = this.#refusals.get(client) ?? { count: 0, first: time, last: time };
    if (refusals.count++ === 0) this.#refusals.set(client, refusals);
    refusals.last = time;
  }

  report(from: number, to: number, missing: readonly MissingField[]): RuleReport {
    const { name, action, shadow } = this.rule;
    const clients = this.clients.all;
    const refusedClients = clients.filter((client) => this.#refusals.has(client));
    refusedClients.sort((a, b) => this.#refusals.get(b)!.count - this.#refusals.get(a)!.count);
    return {
      name,
      action,
      shadow,
      matched: this.#matched,
      refused: this.#refused,
      banned: this.#banned,
      delayed: this.delayed,
      ...this.quotas.report(),
      clients: clients.length,
      clientsRefused: refusedClients.length,
      missing,
      hardestHit: refusedClients
        .slice(0, HARDEST_HIT)
        .map((client) => clientReport(client, this.#refusals.get(client)!)),
      limits: [...this.#limits].map(([meter, { peaks, comparison }]) => limitReport(meter, peaks, comparison)),
      timeline: this.#timeline.series(from, to),
    };
  }

  #clientOf(caller: Caller, key: string): Client | undefined {
    let listed = 0;
    for (let client = caller.client; client; client = client.next, listed++) if (client.tally === this) return client;
    const client = this.#clientAt(key);
    if (client && listed < MAX_LISTED) [client.next, caller.client] = [caller.client, client];
    return client;
  }

  #clientAt(key: string): Client | undefined {
    // Reading a character joins up a key that was built from parts, which costs a map more to do.
    key.charCodeAt(0);
    return this.clients.find(key) ?? this.#addClient(key);
  }

  #addClient(key: string): Client | undefined {
    if (--this.#context.room < 0) return undefined;
    const client = { key: detached(key), tally: this, slot: undefined, next: undefined, matched: 0, usage: undefined };
    this.clients.include(client);
    return client;
  }

  #usageOf(client: Client, meter: Meter): Usage {
    for (let usage = client.usage; usage; usage = usage.next) if (usage.meter === meter) return usage;
    if (!this.#limits.has(meter)) this.#limits.set(meter, { peaks: [], comparison: this.#newComparison(meter) });
    const { peaks, comparison } = this.#limits.get(meter)!;
    client.usage = new Usage(meter, comparison, client.usage);
    peaks.push(client.usage);
    return client.usage;
  }

  #newComparison(meter: Meter): Comparison | undefined {
    const store = this.#context.comparisonStore;
    if (!store || !Comparison.suits(meter)) return undefined;
    return new Comparison(meter, store, `${this.#limits.size} ${this.rule.name}`);
  }
}

function clientReport({ key: client, matched }: Client, { count, first, last }: Refusals): ClientReport {
  return { client, matched, refused: count, firstRefused: isoTime(first), lastRefused: isoTime(last) };
}

function limitReport(meter: Meter, peaks: readonly Peak[], comparison: Comparison | undefined): LimitReport {
  const sorted = Float64Array.from(peaks, ({ units }) => units).sort();
  return {
    name: meter.name,
    description: meter.describe(),
    quota: meter.quota,
    unit: meter.unit === 'requests' ? undefined : meter.unit,
    windowMs: meter.windowMs,
    clients: sorted.length,
    smallest: { p99: covering(sorted, 990), p999: covering(sorted, 999), all: covering(sorted, 1000) },
    comparison: comparison?.scores,
  };
}
