import { DatedStatus } from '../algorithms/status.js';
import { type Charge, recordId } from '../model/charge.js';
import { EngineDecision } from '../model/decision.js';
import { canBeNoted, RecentRecords } from './recent-records.js';

const REMEMBER_MS = 1000;
const MAX_REFUSALS_PER_RECORD = 1024;

/** Stands for a record as it was. A change to the record retires it, and with it every refusal that read it. */
interface Version {
  isCurrent: boolean;
  /** The refusals of calls whose first charge is on this record. */
  readonly refusals: Map<string, KnownRefusal>;
}

interface KnownRefusal {
  readonly decision: EngineDecision;
  readonly versions: readonly Version[];
  readonly askedAt: number;
  readonly receivedAt: number;
  readonly until: number;
  /** Set while the store is being asked whether the refusal still holds. */
  recheck?: Promise<EngineDecision>;
}

type Ask = (charges: readonly Charge[]) => EngineDecision | Promise<EngineDecision>;

function callId(charges: readonly Charge[]): string {
  const { cost, policy } = charges[0]!;
  if (charges.length === 1) return cost === 1 ? policy.signature : `${policy.signature} for ${cost}`;
  return JSON.stringify(charges.map((charge) => [recordId(charge), charge.cost, charge.policy.signature]));
}

/** Refusals that count toward a ban must reach the store, and a slot can be freed elsewhere at any moment. */
function mustAskAgain({ charges, reason }: EngineDecision): boolean {
  return reason !== 'blocked' && charges.some(({ policy }) => policy.ban !== undefined || policy.holdsSlots);
}

/** Refuses a repeated call without asking the store, so a flood costs it one lookup a second. */
export class RefusalCache {
  readonly #versions = new RecentRecords<Version>(REMEMBER_MS);

  get isEmpty(): boolean {
    return this.#versions.isEmpty;
  }

  /**
   * The refusal that is known for this call, if any. One that is too old is checked through `ask`, once: the
   * same calls that come meanwhile wait for that answer.
   */
  recall(charges: readonly Charge[], now: number, ask?: Ask): EngineDecision | Promise<EngineDecision> | undefined {
    this.#versions.age(now);
    const refusals = this.#versions.get(charges[0]!)?.refusals;
    if (!refusals) return undefined;
    const id = callId(charges);
    const refusal = refusals.get(id);
    if (!refusal || now < refusal.receivedAt || !refusal.versions.every((version) => version.isCurrent))
      return undefined;
    if (now < refusal.until) return repeat(refusal, charges, now);
    if (!ask || refusal.until - refusal.askedAt < REMEMBER_MS) return undefined;
    if (refusal.recheck) return refusal.recheck.then(() => ask(charges));
    refusals.delete(id);
    const recheck = Promise.resolve(ask(charges));
    refusal.recheck = recheck.finally(() => refusals.get(id) === refusal && refusals.delete(id));
    refusals.set(id, refusal);
    return recheck;
  }

  // The store decided between `askedAt` and `receivedAt`. Ending from the earlier never refuses for too long, and
  // counting the wait from the later never calls a client back too soon.
  remember(decision: EngineDecision, askedAt: number, receivedAt: number): void {
    const until = askedAt + Math.min(decision.retryAfterMs, REMEMBER_MS);
    if (until <= receivedAt || mustAskAgain(decision) || !decision.charges.every(canBeNoted)) return;
    const versions = decision.charges.map((charge) => {
      const version = this.#versions.get(charge) ?? { isCurrent: true, refusals: new Map() };
      this.#versions.set(charge, version, receivedAt);
      return version;
    });
    const { refusals } = versions[0]!;
    for (const [id, oldest] of refusals) {
      if (oldest.until > receivedAt && refusals.size < MAX_REFUSALS_PER_RECORD) break;
      refusals.delete(id);
    }
    refusals.set(callId(decision.charges), { decision, versions, askedAt, receivedAt, until });
  }

  forgetAll(): void {
    this.#versions.clear();
  }

  forget(charges: readonly Charge[]): void {
    if (this.isEmpty) return;
    for (const charge of charges) {
      const version = this.#versions.get(charge);
      if (!version) continue;
      version.isCurrent = false;
      this.#versions.delete(charge);
    }
  }
}

function repeat(refusal: KnownRefusal, charges: readonly Charge[], now: number): EngineDecision {
  const aged = (ms: number): number => Math.max(0, ms - (now - refusal.receivedAt));
  const statuses = refusal.decision.limits.map((status) => {
    const { remaining, retryAfterMs, resetAfterMs, wholeAt } = status;
    return new DatedStatus(status, remaining, aged(retryAfterMs), aged(resetAfterMs), wholeAt);
  });
  return new EngineDecision(charges, statuses, refusal.decision.reason, 'cache');
}
