// Reads every record of some limiters or rules, for reports and lists, without holding up the store's other callers.
import { underAnyCalendar } from '../algorithms/calendar-quota.js';
import { fixedWindow } from '../algorithms/fixed-window.js';
import type { Meter } from '../algorithms/limit.js';
import type { StampedStatus } from '../algorithms/status.js';
import { ArgumentError } from '../common/arguments.js';
import { type BlockInForce, blockIn, historyIn, type Period } from '../model/books/statement.js';
import type { Charge } from '../model/charge.js';
import { aliasOf, boundedKey } from '../model/keys.js';
import { StoreError } from '../model/outcome.js';
import type { Policy } from '../model/policy.js';
import { KeyIndex } from '../stores/memory/key-index.js';
import { ADMIN_TIMEOUT_MS } from '../stores/remote/remote-backend.js';
import { type Backend, isLocal } from '../stores/store.js';
import { attempt } from './outage/tallies.js';

/** The keys that are read at once: a few batches, so that the store's other callers never wait behind many. */
const PAGE_SIZE = 192;
/** The memory store answers at once, so the event loop is given a turn after this many keys. */
const KEYS_PER_TURN = 2048;
/** Enough to land on each shard. */
const SALTS = Array.from({ length: 4096 }, (_, salt) => salt);

export interface Reading<Asked extends Charge = Charge> {
  readonly charge: Asked;
  /** One for each of its limits. */
  readonly statuses: readonly StampedStatus[];
}

export interface SurveyOptions {
  /** Hears how many keys have been read. */
  readonly onProgress?: ((keys: number) => void) | undefined;
}

/** Reads each record for which `chargeOn` gives a charge, once, in no order. A long key comes as its digest. */
export async function* survey<Asked extends Charge>(
  store: Backend,
  chargeOn: (scope: string, key: string) => Asked | undefined,
  { onProgress }: SurveyOptions = {},
): AsyncGenerator<Reading<Asked>[]> {
  const patient = new WeakMap<Policy, Policy>();
  // A store may name a key twice, and nobody must be billed twice.
  const seen = new Map<string, KeyIndex>();
  let page: Promise<Reading<Asked> | StoreError>[] = [];
  let [listed, read] = [0, 0];

  const takePage = async (): Promise<Reading<Asked>[]> => {
    const readings = await Promise.all(page);
    page = [];
    for (const reading of readings) if (reading instanceof StoreError) throw reading;
    read += readings.length;
    onProgress?.(read);
    return readings as Reading<Asked>[];
  };

  for await (const [scope, key] of store.records()) {
    if (isLocal(store) && ++listed % KEYS_PER_TURN === 0) await new Promise<void>((go) => store.scheduler.after(0, go));
    const charge = chargeOn(scope, key);
    if (!charge || seen.get(scope)?.get(key)) continue;
    if (!seen.has(scope)) seen.set(scope, new KeyIndex());
    seen.get(scope)!.add(key, 1);
    if (!patient.has(charge.policy)) patient.set(charge.policy, charge.policy.with({ timeoutMs: ADMIN_TIMEOUT_MS }));
    if (page.push(readRecord(store, charge, patient.get(charge.policy)!)) === PAGE_SIZE) yield await takePage();
  }
  yield await takePage();
}

/** It goes straight to the store, so a report does not displace what the instance remembers of its own clients. */
async function readRecord<Asked extends Charge>(
  store: Backend,
  charge: Asked,
  policy: Policy,
): Promise<Reading<Asked> | StoreError> {
  let reading: Reading<Asked> | undefined;
  for (const key of keysFor(store, charge.key)) {
    const outcome = await attempt(store, 'peek', [{ policy, key, cost: 1 }]);
    if (outcome instanceof StoreError) return outcome;
    reading = { charge, statuses: outcome.limits };
    if (outcome.limits.some(({ isFirst, blockedUntil, books }) => !isFirst || blockedUntil > 0 || books?.closed.length))
      break;
  }
  return reading!;
}

/** A digest does not say which shard its key chose, so it gets an alias in each. */
function keysFor(store: Backend, stored: string): Iterable<string> {
  if (boundedKey(stored) === stored) return [stored];
  return new Map(SALTS.map((salt) => aliasOf(stored, salt)).map((key) => [store.shardOf(key), key])).values();
}

const views = new WeakMap<Policy, { quotas: Policy; guard: Policy }>();
/** A block is read beside a limit, and any will do. */
const ANY_LIMIT = fixedWindow({ name: 'sluicegate:block', limit: 1, window: '1s' }) as Meter;

/** The policy for reading only its calendar quotas, each by the end that is stored with it, or only its blocks. */
export function viewsOf(policy: Policy): { quotas: Policy; guard: Policy } {
  if (!views.has(policy)) {
    const quotas = policy.limits.filter(({ keep }) => keep !== undefined).map(underAnyCalendar);
    views.set(policy, { quotas: policy.with({ limits: quotas }), guard: policy.with({ limits: [ANY_LIMIT] }) });
  }
  return views.get(policy)!;
}

export const blockOf = ({ statuses }: Reading): BlockInForce | undefined => blockIn(statuses[0]!);

/** Newest first. With a `name`, only those of that limit. */
export const historyOf = ({ charge, statuses }: Reading, name?: string): Period[] =>
  charge.policy.limits
    .flatMap((limit, i) => ((name ?? limit.name) === limit.name ? historyIn(statuses[i]!, limit) : []))
    .sort((a, b) => b.start - a.start);

/** Those that hold the time `at`, and were used. By default it is the store's present. */
export function periodsAt(reading: Reading, at: number | undefined, name?: string): Period[] {
  const time = at ?? reading.statuses[0]!.seenAt;
  return historyOf(reading, name).filter(({ start, end, used }) => used > 0 && start <= time && time < end);
}

export function checkedTime(at: unknown): number | undefined {
  const time = at instanceof Date ? at.getTime() : at;
  if (time === undefined || (typeof time === 'number' && time >= 0 && time < Infinity)) return time;
  throw new ArgumentError('at', at, 'Give a time within the period, in epoch milliseconds.');
}
